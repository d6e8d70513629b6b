"""The requests that the studio's page makes, and their answers.

The handlers are `async` and do their work in the event loop, so that they run one at a time.
"""

import asyncio
import base64
import secrets
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import BaseModel

from gazeprep.errors import GazeError
from gazeprep.media.entries import MAX_FILE_BYTES
from gazeprep.store.strip_file import StripFile

from ..model import Model
from .sources import REACH_DEGREES, Photo, Source, Strip

_KEPT_SOURCES, _KEPT_SECONDS = 4, 3600
"""Forgetting one loses nothing, because its page then sends it again."""
_SHOWN_SIDE = 1200
_TOO_LARGE = f"A photo may have at most {MAX_FILE_BYTES // 2**20} MB. Choose a smaller one."
_Degrees = float | None


class Edit(BaseModel):
    key: str
    """The source's, which only the page that opened it knows."""
    degrees: list[tuple[_Degrees, _Degrees, _Degrees, _Degrees]]
    """Labels for each face, with None for an angle that stays."""
    face: int = 0
    """The one in the close-up."""


def application(model: Model, strips: StripFile | None) -> FastAPI:
    app, sources = FastAPI(openapi_url=None), dict[str, Source]()

    def opened(source: Source) -> dict[str, Any]:
        key = secrets.token_urlsafe()
        sources[key] = source
        if len(sources) > _KEPT_SOURCES:
            del sources[next(iter(sources))]
        asyncio.get_running_loop().call_later(_KEPT_SECONDS, sources.pop, key, None)
        return {"key": key, "before": _shown(source.image), "faces": source.faces()}

    def unpacked(edit: Edit) -> tuple[Source, np.ndarray]:
        if not (source := sources.get(edit.key)):
            raise HTTPException(410, "The studio no longer has this picture. Choose it again.")
        if not 0 <= edit.face < len(edit.degrees) == len(source.own):
            raise GazeError("These are not the faces of this picture. Choose it again.")
        return source, np.radians(np.array(edit.degrees, float))

    @app.exception_handler(GazeError)
    async def refused(request: Request, problem: GazeError) -> Response:
        return JSONResponse({"detail": str(problem)}, 400)

    @app.get("/")
    @app.get("/page.{kind}")
    async def page(kind: Literal["html", "css", "js"] = "html") -> Response:
        return FileResponse(Path(__file__).with_name(f"page.{kind}"))

    @app.get("/settings")
    async def settings() -> dict[str, Any]:
        return {
            "model": model.name,
            "turnsHead": "head" in model.card.abilities,
            "reach": REACH_DEGREES,
            "subjects": list(strips.counts.items()) if strips else [],
            "mostBytes": MAX_FILE_BYTES,
            "tooLarge": _TOO_LARGE,
        }

    # A browser lets another site's page POST here, but not PUT.
    @app.put("/photo")
    async def photo(name: str, request: Request) -> dict[str, Any]:
        data = bytearray()
        async for chunk in request.stream():
            data += chunk
            if len(data) > MAX_FILE_BYTES:
                raise HTTPException(413, _TOO_LARGE)
        return opened(Photo(model, name, bytes(data)))

    @app.put("/strip")
    async def strip(subject: str, row: int) -> dict[str, Any]:
        if not strips:
            raise GazeError("There is no strip file. Name one: `gaze studio MODEL FILE`.")
        return opened(Strip(model, strips, subject, row))

    @app.put("/preview")
    async def preview(edit: Edit) -> dict[str, str]:
        source, asked = unpacked(edit)
        result = source.result(asked)
        pictures = map(_shown, [result, *source.close_ups(edit.face, asked, result)])
        return dict(zip(("after", "eyes-before", "eyes-after"), pictures, strict=True))

    @app.put("/download")
    async def download(edit: Edit) -> Response:
        source, asked = unpacked(edit)
        return Response(source.download(asked), media_type="image/png")

    return app


def _shown(image: np.ndarray) -> str:
    """As a data URL, at a size that is quick to send."""
    if (scale := _SHOWN_SIDE / max(image.shape)) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    _, png = cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    return "data:image/png;base64," + base64.b64encode(png.data).decode()
