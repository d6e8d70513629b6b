"""Prints the figures on real faces in docs/preprocessing.md.

python -m benchmarks.real_faces [--columbia STRIPS.h5] [--clips FOLDER]
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from gazeprep import Camera, EyeState, GazeError, StripFile, find_faces, strip_from_image
from gazeprep.faces.detected import EYE_LANDMARKS
from gazeprep.faces.eye_state import locate_eyes
from gazeprep.media.entries import Entry
from gazeprep.media.pictures import Picture
from gazeprep.media.video import video_frames
from gazeprep.pipeline.strips import Options, Strip, make_strips
from gazeprep.readers.frames import Frame

from .measuring import SHARED

DEGRADATIONS = {
    "as they are": lambda image: image,
    "haze": lambda image: (0.5 * image + 100).astype(np.uint8),
    "colour cast": lambda image: (image * [0.6, 0.85, 1.2]).clip(0, 255).astype(np.uint8),
    "darkness": lambda image: (
        (0.15 * image + np.random.default_rng(0).normal(0, 1.5, image.shape))
        .clip(0, 255)
        .astype(np.uint8)
    ),
    "blur": lambda image: cv2.GaussianBlur(image, (0, 0), len(image) / 270),
    "a quarter of the size": lambda image: cv2.resize(
        image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA
    ),
}


def london(pattern: str = "*/*.jpg") -> list[np.ndarray]:
    return [np.array(Image.open(path)) for path in sorted((SHARED / "data/london").glob(pattern))]


def group_photo(photos: list[np.ndarray], width: int) -> np.ndarray:
    """Six faces across and four down."""
    side = width // 6
    tiles = [cv2.resize(p, (side, side), interpolation=cv2.INTER_AREA) for p in photos[:24]]
    return np.vstack([np.hstack(tiles[start : start + 6]) for start in range(0, 24, 6)])


def verdict(states: tuple[EyeState, ...]) -> str:
    return "shut" if EyeState.SHUT in states else max(states).name.lower()


def photo_verdict(image: np.ndarray) -> str:
    try:
        return verdict(strip_from_image(image).eye_state)
    except GazeError:
        return "no face"


def clip_verdicts(path: Path, count: int | None = None) -> list[str]:
    images = zip(range(count or 10**9), video_frames(Entry.at(path)), strict=False)
    frames = ((at, Frame("", image, Picture.likely_camera, follows=True)) for at, image in images)
    strips = make_strips(frames, Options(keep_all=True))
    return [verdict(s.eye_state) if isinstance(s, Strip) else "no face" for s in strips]


def frames_in(ranges: str) -> set[int]:
    spans = ([int(number) for number in span.split("-")] for span in ranges.split())
    return {frame for span in spans for frame in range(span[0], span[-1] + 1)}


def clips(folder: Path | None) -> None:
    """Frames that eye_state_labels.json does not call shut or unclear are open."""
    labels = json.loads(Path(__file__).with_name("eye_state_labels.json").read_text())["clips"]
    totals: dict[bool, Counter] = {False: Counter(), True: Counter()}
    for name, label in labels.items():
        place = SHARED / "data/webcam" if name == "reading.mp4" else folder
        if place:
            shut, unclear = frames_in(label["shut"]), frames_in(label["unclear"])
            verdicts = enumerate(clip_verdicts(next(place.rglob(name)), label.get("frames")))
            counts = Counter(
                f"{'shut' if at in shut else 'open'} called {called}"
                for at, called in verdicts
                if at not in unclear
            )
            totals[label["tuned"]] += counts
            print(name, dict(counts))
    print("Clips looked at while tuning:", dict(totals[True]))
    print("Other clips:", dict(totals[False]))


def columbia(path: Path) -> None:
    file, shares = StripFile(path), {}
    for subject in file.subjects:
        rows = zip(file.pixels(subject), file.labels(subject)[:, 2:], strict=True)
        verdicts = np.array([verdict(locate_eyes(*row, file.crop)[1].states) for row in rows])
        shares[subject] = np.mean(verdicts == "shut"), np.mean(verdicts == "unreadable")
    for name, part in (("all 56", slice(None)), ("45 to 56, not trained on", slice(44, None))):
        values = np.array(list(shares.values())[part])
        (shut, unreadable), worst = values.mean(0), values[:, 0].max()
        print(f"Columbia, {name}: {shut:.2%} shut (worst person {worst:.1%}), {unreadable=:.2%}")


def turned_misses(photo: np.ndarray) -> list[float]:
    """How far the eyes move in a square photo's strip when it is turned, over their distance."""
    middle, misses = (len(photo) - 1) / 2, []
    camera = Camera(len(photo), len(photo), middle, middle)
    upright = strip_from_image(photo, camera)
    corners = (upright.landmarks[EYE_LANDMARKS] - middle) @ [1, 1j]
    places = []
    for turns in range(4):
        strip = strip_from_image(np.ascontiguousarray(np.rot90(photo, turns)), camera)
        points = (corners * (-1j) ** turns)[None, :, None].view(float) + middle
        places.append(
            cv2.perspectiveTransform(points, np.linalg.inv(strip.view.homography(camera)))[0]
        )
        misses.append(np.abs(places[-1] - places[0]).max() / (2 / 3 * np.ptp(places[0][:, 0])))
    return misses[1:]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columbia", type=Path, help="a strip file of the 56 people")
    parser.add_argument("--clips", type=Path, help="assets/examples of KwaiVGI/LivePortrait")
    arguments, everyone = parser.parse_args(), london()
    for title, degrade in DEGRADATIONS.items():
        print(f"London, {title}:", dict(Counter(photo_verdict(degrade(p)) for p in everyone)))
    misses = np.array(list(map(turned_misses, everyone)))
    print(f"Turned: eyes move by {misses.mean():.1%} of their distance, at most {misses.max():.1%}")
    for size in (800, 1200, 1560, 2400, 4000):
        for people in (everyone[::2], everyone[49::2]):
            group = group_photo(people, size)
            faces = find_faces(group, Picture(group).likely_camera())
            print(f"A group at {size} pixels:", dict(Counter(verdict(f.eye_state) for f in faces)))
    if arguments.columbia:
        columbia(arguments.columbia)
    clips(arguments.clips)
