"""Serving the studio's page to this machine and no other."""

import os
import socket
from collections.abc import Callable

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.inspection.checks import open_checked

from ...locations import STARTER, TARGET
from ...models.bundle import ModelLike
from ..model import load

LOOPBACK = "127.0.0.1"
_HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"),
    ("Cache-Control", "no-store"),
]


def studio(
    model: ModelLike = STARTER,
    file: AnyPath | None = None,
    *,
    port: int = 7860,
    announce: Callable[[str], None] = print,
) -> None:
    """Serve a local page with live controls for a model, until interrupted.

    `file` is a strip file to pick from, and `announce` gets the page's address.
    """
    try:
        import uvicorn
        from fastapi.middleware.trustedhost import TrustedHostMiddleware
    except ImportError:
        raise GazeError(
            "The studio needs FastAPI and Uvicorn. Run `pip install fastapi uvicorn`."
        ) from None
    from .routes import application

    model = load(model)
    model.card.require("gaze", "estimate")
    strips = open_checked(file or TARGET) if file or TARGET.exists() else None
    if strips:
        model.card.require_camera_of(strips)
    # Another site could otherwise point its own name at this address, and read the page.
    app = TrustedHostMiddleware(application(model, strips), [LOOPBACK, "localhost"])
    try:
        listening = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise GazeError(
            f"--port {port} cannot be used: {os.strerror(error.errno or 0)}. "
            "Give another, or 0 for any free one."
        ) from None
    with listening:
        config = uvicorn.Config(
            app, log_level="warning", headers=_HEADERS, timeout_graceful_shutdown=1
        )
        announce(f"http://{LOOPBACK}:{listening.getsockname()[1]}")
        uvicorn.Server(config).run([listening])
