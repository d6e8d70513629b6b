"""The studio's controls, and what they do."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import gradio as gr
import numpy as np

from gazeprep.errors import GazeError
from gazeprep.media.items import items_in, save_photo
from gazeprep.store.dataset import equalize
from gazeprep.store.strip_file import StripFile

from .model import Model
from .photos.editing import RedirectStats, edited_photo
from .photos.reading import Reading, read_faces
from .photos.redirect import ONLY_STRIPS
from .photos.strip_files import edited_strips
from .photos.target import FADE, RedirectTarget

EVERY_FACE = "every face"
_ANGLES = ("Gaze pitch", "Gaze yaw", "Head pitch", "Head yaw")
_KEPT_SECONDS = 3600
_PICTURE: dict[str, Any] = {"format": "png", "buttons": ["fullscreen"], "interactive": False}
_CROP_SIDE, _SHOWN_SIDE = 256, 1600


@dataclass(frozen=True)
class Choice:
    """An uploaded photo, or else a strip."""

    photo: str | None
    face: str
    subject: str | None
    row: float | None


class StudioSession:
    def __init__(self, model: Model, strips: StripFile | None, folder: Path) -> None:
        self._model, self._strips, self._folder = model, strips, folder
        self._opened = lru_cache(2)(self._open)

    def _open(self, photo: str) -> tuple[np.ndarray, list[Reading]]:
        picture = items_in(Path(photo), None)[0].picture()
        image, _ = picture.pixels()
        return image, read_faces(self._model, image, picture.likely_camera())

    def _readings(self, choice: Choice) -> list[Reading]:
        _, readings = self._opened(choice.photo)
        return [r for r in readings if str(r.face.number) == choice.face] or readings

    def _strip(self, choice: Choice) -> tuple[np.ndarray, np.ndarray, bool]:
        if not (self._strips and choice.subject):
            raise GazeError("Drop in a photo to begin.")
        row, count = int(choice.row or 0), self._strips.counts[choice.subject]
        if not 0 <= row < count:
            raise GazeError(f"The rows of {choice.subject} go from 0 to {count - 1}.")
        pixels, labels = self._strips.read(choice.subject, row)
        return pixels[None], labels[None], self._strips.equalized

    def own_degrees(self, choice: Choice) -> list[float]:
        if choice.photo:
            labels = self._readings(choice)[0].labels
        else:
            pixels, _, equalized = self._strip(choice)
            labels = np.hstack(self._model.estimate(pixels, equalized))[0]
        return np.degrees(labels).round().tolist()

    def faces(self, photo: str | None) -> list[str]:
        readings = self._opened(photo)[1] if photo else []
        return [EVERY_FACE, *(str(reading.face.number) for reading in readings)]

    def _edited(self, choice: Choice, gaze: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Nothing is left alone, since the user sees the result."""
        model, target = self._model, RedirectTarget.of(self._model.card, gaze, None, force=True)
        if choice.photo:
            before = self._opened(choice.photo)[0]
            return before, edited_photo(
                model, before, self._readings(choice), target, RedirectStats()
            )
        strips, labels, equalized = self._strip(choice)
        after, _ = edited_strips(
            model, strips, labels, np.zeros(1, int), equalized, target, RedirectStats()
        )
        return strips[0], after[0]

    def show(self, choice: Choice, *degrees: float) -> list[np.ndarray]:
        """Before and after, for the picture and for the strip that the network draws."""
        card, (gaze, head) = self._model.card, np.radians(degrees).reshape(2, 2)
        if choice.photo:
            strips, equalized = self._readings(choice)[0].face.pixels[None], False
        else:
            strips, _, equalized = self._strip(choice)
        drawn = self._model.redirect(
            strips, gaze, head if "head" in card.abilities else None, equalized
        )[0]
        strip = equalize(strips[0]) if card.equalized and not equalized else strips[0]
        return [_fitted(image) for image in (*self._edited(choice, gaze), strip, drawn)]

    def save(self, choice: Choice, *degrees: float) -> str:
        """At full size. Gradio copies it before the next call can replace it."""
        path = self._folder / "redirected.png"
        original = Path(choice.photo) if choice.photo else None
        save_photo(path, self._edited(choice, np.radians(degrees[:2]))[1], original)
        return str(path)


def _fitted(image: np.ndarray) -> np.ndarray:
    """To a size that is quick to send, and large enough to judge."""
    scale = 3 if max(image.shape) <= _CROP_SIDE else min(1, _SHOWN_SIDE / max(image.shape))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=method)


def page(model: Model, strips: StripFile | None, folder: Path) -> gr.Blocks:
    session, kept = StudioSession(model, strips, folder), (_KEPT_SECONDS, _KEPT_SECONDS)
    limits = np.degrees(np.add(model.card.trained_range, [[-FADE], [FADE]])).round().clip(-90, 90)
    with gr.Blocks(title="gaze studio", analytics_enabled=False, delete_cache=kept) as blocks:
        with gr.Row():
            with gr.Column(scale=1):
                photo = gr.File(label="Photo", height=140, elem_id="photo")
                face = gr.Dropdown([EVERY_FACE], label="Face, from the left")
                with gr.Row(visible=bool(strips)):
                    subject = gr.Dropdown(strips.subjects if strips else [], label="Or a strip of")
                    row = gr.Number(0, label="Row", precision=0)
                gr.Markdown("Degrees. Up and image left are positive.")
                sliders = [
                    gr.Slider(low, high, 0, step=1, label=name)
                    for name, (low, high) in zip(_ANGLES, limits.T.tolist(), strict=True)
                ]
                at_camera = gr.Button("Look at the camera")
            with gr.Column(scale=2):
                remark = gr.Textbox(container=False, interactive=False, elem_id="remark")
                pictures = []
                for pair in (("Before", "After"), ("The strip", "As the network draws it")):
                    with gr.Row():
                        pictures += [gr.Image(label=n, elem_id=n, **_PICTURE) for n in pair]
                save = gr.Button("Save at full size")
                download = gr.File(label="Download", interactive=False, elem_id="download")
        chosen: list[Any] = [photo, face, subject, row]

        def shown(*values: Any) -> tuple[Any, ...]:
            try:
                return *session.show(Choice(*values[:4]), *values[4:]), ONLY_STRIPS
            except GazeError as problem:
                return *[None] * len(pictures), str(problem)

        def reset(*values: Any) -> list[Any]:
            choice = Choice(*values)
            try:
                faces, degrees = session.faces(choice.photo), session.own_degrees(choice)
            except GazeError:  # `shown` comes next, and says why.
                faces, degrees = [EVERY_FACE], [0] * 4
            menu = gr.update(choices=faces, value=choice.face if choice.face in faces else faces[0])
            return [menu, *np.clip(degrees, *limits).tolist()]

        def saved(*values: Any) -> str | None:
            try:
                return session.save(Choice(*values[:4]), *values[4:])
            except GazeError:
                return None

        private: dict[str, Any] = {"api_visibility": "private", "concurrency_id": "model"}
        drawing = private | {"fn": shown, "inputs": chosen + sliders}
        drawing["outputs"] = [*pictures, remark]
        drawing |= {"show_progress": "hidden", "trigger_mode": "always_last"}
        choosing = [blocks.load, photo.change, face.input, subject.input, row.input]
        gr.on(choosing, reset, chosen, [face, *sliders], **private).then(**drawing)
        gr.on([slider.change for slider in sliders], **drawing)
        gr.on([subject.input, row.input], lambda: None, None, photo, **private)
        at_camera.click(lambda: (0, 0), None, sliders[:2], **private)
        save.click(saved, chosen + sliders, download, **private)
    return blocks
