"""Other people's models: what they have to offer, and how evaluation calls them."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gazeprep.errors import GazeError
from gazeprep.geometry.camera import VirtualCamera
from gazeprep.runtime.onnx_runtime import onnx_session

from ..data.images import equalize_all
from ..inference.model import checked_angles
from ..models.architecture import Ability
from ..models.card import UNKNOWN, Card, Seen

GAZE, HEAD = slice(0, 2), slice(2, 4)
OUTSIDE = "outside"
"""The method of a model that has no card."""


class Redirector(Protocol):
    """Any object with this method can be scored by `evaluate`.

    It may have these attributes. `name` labels it in reports. `equalized = True` says that it
    takes and draws equalized strips. `turns_head = False` leaves the head's scores out. `seen`
    lists the target's subjects that it was trained on, and without that only `all` is scored.
    """

    def redirect(
        self, pixels: np.ndarray, gaze: np.ndarray | None, head: np.ndarray | None
    ) -> np.ndarray:
        """Redraw uint8 (N, H, W, 3) RGB strips at (N, 2) radians. None keeps their own angles."""


class Judge(Protocol):
    """Any object with this method can judge in `evaluate`. It may have `name` and `equalized`."""

    def estimate(self, pixels: np.ndarray) -> np.ndarray | tuple[np.ndarray, np.ndarray | None]:
        """Return (N, 2) gaze in radians for uint8 RGB strips, or a pair of gaze and head pose."""


class OutsideCard(Card):
    can: tuple[Ability, ...] = ()

    @property
    def abilities(self) -> set[Ability]:
        return set(self.can)


class Outside:
    """This gives a `Redirector` or a `Judge` the methods of a `Model`, and checks its answers."""

    def __init__(self, model: Any, crop: VirtualCamera) -> None:
        self._model, self.name = model, str(getattr(model, "name", type(model).__name__))
        can: list[Ability] = ["gaze", "head"] if hasattr(model, "redirect") else []
        seen = getattr(model, "seen", None)
        self.card: Card = getattr(model, "card", None) or OutsideCard(
            method=OUTSIDE,
            estimator=None,
            virtual_camera=crop,
            equalized=getattr(model, "equalized", False),
            seen=(Seen(file="", dataset=UNKNOWN, subjects=tuple(seen or ())),),
            imported=seen is None,
            can=tuple(can[: 1 + getattr(model, "turns_head", True)]),
        )

    def __str__(self) -> str:
        return self.name

    def _taken(self, pixels: np.ndarray, equalized: bool) -> np.ndarray:
        return equalize_all(pixels, getattr(self._model, "equalized", False) and not equalized)

    def estimate(self, pixels: np.ndarray, equalized: bool) -> tuple[np.ndarray, np.ndarray]:
        if not hasattr(self._model, "estimate"):
            raise GazeError(f"{self} cannot be a judge, since it has no `estimate`.")
        found = self._model.estimate(self._taken(pixels, equalized))
        gaze, head = found if isinstance(found, tuple) else (found, None)
        if np.shape(gaze) != (len(pixels), 2):
            raise GazeError(f"{self} gave gaze of shape {np.shape(gaze)} for {len(pixels)} strips.")
        return (
            checked_angles(gaze, f"The gaze that {self} reads", len(pixels), np.pi),
            checked_angles(head, f"The head pose that {self} reads", len(pixels), np.pi),
        )

    def variants(
        self, pixels: np.ndarray, wanted: np.ndarray, equalized: bool, own: np.ndarray | None
    ) -> np.ndarray:
        drawn = np.empty((*wanted.shape[:2], *pixels.shape[1:]), np.uint8)
        for column, labels in enumerate(wanted.swapaxes(0, 1)):
            keeps = np.isnan(labels[:, ::2])
            for kept in np.unique(keeps, axis=0):
                rows = (keeps == kept).all(1)
                gaze, head = (
                    None if kept[at] else labels[rows, f] for at, f in enumerate((GAZE, HEAD))
                )
                taken = self._taken(pixels[rows], equalized)
                drawn[rows, column] = checked_strips(
                    self._model.redirect(taken, gaze, head), taken.shape, self
                )
        return drawn


def checked_strips(drawn: Any, shape: tuple[int, ...], model: object) -> np.ndarray:
    strips = np.asarray(drawn)
    if (strips.dtype, strips.shape) != (np.uint8, shape):
        raise GazeError(f"{model} drew {strips.dtype} {strips.shape}, and not uint8 {shape}.")
    return strips


class OnnxJudge:
    """A graph that takes `pixels` and gives `own_gaze`, as `gaze export` writes them."""

    def __init__(self, path: Path) -> None:
        try:
            self._session = onnx_session(path)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise GazeError(f"{path} is not a model that ONNX Runtime can open: {error}") from None
        self.name = str(path)
        self.inputs = {each.name for each in self._session.get_inputs()}
        self.outputs = {each.name for each in self._session.get_outputs()}
        if "pixels" not in self.inputs or self.inputs - {"pixels", "gaze", "head"}:
            raise GazeError(f"{path} should take `pixels`, and to redirect also `gaze` and `head`.")
        if stored := self._session.get_modelmeta().custom_metadata_map.get("gaze"):
            self.card = Card.model_validate_json(stored)

    def _run(
        self, outputs: list[str], pixels: np.ndarray, **angles: np.ndarray | None
    ) -> list[np.ndarray]:
        if outputs[0] not in self.outputs:
            raise GazeError(f"{self.name} has no output called `{outputs[0]}`.")
        asked = {n: checked_angles(angles.get(n), n, len(pixels)) for n in self.inputs - {"pixels"}}
        try:
            return self._session.run(
                [n for n in outputs if n in self.outputs], asked | {"pixels": pixels}
            )
        except Exception as error:
            raise GazeError(f"{self.name} cannot run on uint8 {pixels.shape}: {error}") from None

    def estimate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        gaze, *head = self._run(["own_gaze", "own_head"], pixels)
        return gaze, head[0] if head else None


class OnnxRedirector(OnnxJudge):
    """A graph that also takes `gaze` and perhaps `head`, in which NaN keeps a strip's own."""

    @property
    def turns_head(self) -> bool:
        return "head" in self.inputs

    def redirect(
        self, pixels: np.ndarray, gaze: np.ndarray | None, head: np.ndarray | None
    ) -> np.ndarray:
        return self._run(["redirected"], pixels, gaze=gaze, head=head)[0]
