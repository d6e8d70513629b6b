"""Large raw datasets with photographic texture, grown from the few real frames in ../shared."""

import json
import tarfile
from pathlib import Path

import cv2
import numpy as np

from .measuring import SHARED

_REAL = SHARED / "data/gazecapture_layout/09001"


def _moved(image: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width, _ = image.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 4 * state[0], 1 + 0.06 * state[1])
    matrix[:, 2] += 0.03 * width * state[2:]
    moved = cv2.warpAffine(
        image, matrix, (width, height), None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT
    )
    return cv2.add(moved, rng.integers(0, 5, moved.shape, np.uint8))


def gazecapture(root: Path, subjects: int, frames: int, cut_every: int) -> Path:
    """The hand drifts from frame to frame. At each cut, the picture changes to another photo."""
    rng = np.random.default_rng(0)
    photos = [cv2.imread(str(path)) for path in sorted(_REAL.glob("frames/*.jpg"))]
    shown = np.arange(frames) // cut_every % len(photos)
    names = [f"{index:05}.jpg" for index in range(frames)]
    for subject in range(subjects):
        folder = root / f"{9001 + subject:05}"
        (folder / "frames").mkdir(parents=True)
        for index, (name, photo) in enumerate(zip(names, shown, strict=True)):
            fresh = rng.standard_normal(4)
            if index % cut_every == 0:
                state = fresh
            state = 0.99 * state + 0.14 * fresh
            cv2.imwrite(
                str(folder / "frames" / name),
                _moved(photos[photo], state, rng),
                [cv2.IMWRITE_JPEG_QUALITY, 90],
            )
        (folder / "info.json").write_bytes((_REAL / "info.json").read_bytes())
        (folder / "frames.json").write_text(json.dumps(names))
        for file in ("dotInfo.json", "screen.json"):
            columns = json.loads((_REAL / file).read_bytes())
            grown = {key: np.array(values)[shown].tolist() for key, values in columns.items()}
            (folder / file).write_text(json.dumps(grown))
    return root


def packed(raw: Path, root: Path) -> Path:
    """As GazeCapture is downloaded: one tar that holds a .tar.gz for each subject."""
    root.mkdir()
    with tarfile.open(root / "gazecapture.tar", "w") as whole:
        for folder in sorted(raw.iterdir()):
            part = root / f"{folder.name}.tar.gz"
            with tarfile.open(part, "w:gz", compresslevel=1) as archive:
                archive.add(folder, folder.name)
            whole.add(part, part.name)
            part.unlink()
    return root / "gazecapture.tar"


def columbia(root: Path, subjects: int) -> Path:
    """18-megapixel frames, 21 for each subject."""
    rng = np.random.default_rng(0)
    photo = cv2.imread(str(sorted(_REAL.glob("frames/*.jpg"))[0]))
    middle = cv2.getRectSubPix(photo, (480, 320), (photo.shape[1] / 2, photo.shape[0] / 2))
    large = cv2.resize(middle, (5184, 3456), interpolation=cv2.INTER_CUBIC)
    copies = [
        cv2.imencode(
            ".jpg", _moved(large, rng.normal(0, 0.3, 4), rng), [cv2.IMWRITE_JPEG_QUALITY, 80]
        )[1]
        for _ in range(7)
    ]
    for subject in (f"{number + 1:04}" for number in range(subjects)):
        (root / subject).mkdir(parents=True)
        for up in (-10, 0, 10):
            for right, data in zip(range(-15, 16, 5), copies, strict=True):
                (root / subject / f"{subject}_2m_0P_{up}V_{right}H.jpg").write_bytes(data)
    return root
