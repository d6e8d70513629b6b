"""The whole of `gaze studio`: serving its page to this machine and no other."""

import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.inspection.checks import open_checked
from gazeprep.media.entries import MAX_FILE_BYTES
from gazeprep.store.strip_file import StripFile

from ..locations import TARGET
from ..models.bundle import ModelLike
from .model import Model, load

LOOPBACK = "127.0.0.1"
_ONLY_ITSELF = (
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"
)
"""The browser enforces it, whatever a later Gradio would like to load."""


def studio(
    model: ModelLike,
    file: AnyPath | None = None,
    *,
    port: int = 7860,
    announce: Callable[[str], None] = print,
) -> None:
    """Serve a local page with live controls for a model, until interrupted.

    `file` is a strip file to pick from, and `announce` gets the page's address.
    """
    model = load(model)
    model.card.require("gaze", "estimate")
    strips = open_checked(file or TARGET) if file or TARGET.exists() else None
    if strips:
        model.card.require_camera_of(strips)
    try:
        listening = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise GazeError(f"--port {port} cannot be used: {os.strerror(error.errno or 0)}.") from None
    with listening, tempfile.TemporaryDirectory(prefix="gaze-studio-") as folder:
        os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=folder)
        app = _app(model, strips, Path(folder))
        import uvicorn

        headers = [("Content-Security-Policy", _ONLY_ITSELF)]
        config = uvicorn.Config(
            app, log_level="warning", headers=headers, timeout_graceful_shutdown=1
        )
        announce(f"http://{LOOPBACK}:{listening.getsockname()[1]}")
        uvicorn.Server(config).run([listening])


def _app(model: Model, strips: StripFile | None, folder: Path) -> Any:
    try:
        import gradio
    except ImportError:
        raise GazeError("The studio needs Gradio. Run `pip install gradio`.") from None
    from fastapi import FastAPI
    from fastapi.middleware.trustedhost import TrustedHostMiddleware

    from .studio_page import page

    app = FastAPI(openapi_url=None)
    # Another site could otherwise point its own name at this address, and read the page.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
    return gradio.mount_gradio_app(
        app,
        page(model, strips, folder),
        "/",
        server_name=LOOPBACK,
        footer_links=[],
        run_history=False,
        max_file_size=MAX_FILE_BYTES,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
        theme=gradio.themes.Base(font=["system-ui"], font_mono=["monospace"]),
    )
