"""How right, how steady and how fast `gaze redirect` is on rendered photos and clips.

python -m benchmarks.photos SCRATCH MODEL JUDGE [--paper-size MODEL]
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import cudaghr
from cudaghr.inference.photos.warp_field import eye_mask
from gazeprep import Camera, Entry, GazeError, Strip, strip_from_image
from gazeprep.angles import error_degrees
from gazeprep.geometry.normalization import View
from gazeprep.media.video import video_frames, write_video
from gazeprep.synth.datasets import person_and_rng
from gazeprep.synth.person import Person
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM, Scene

from .measuring import gaze, header, row

SIZE, CAMERA = (1280, 720), Camera(1100, 1100, 640, 360)


def sittings(people: int, each: int) -> Iterator[tuple[Person, Scene, np.random.Generator]]:
    """People that no dataset of `gaze synth` has."""
    for index in range(people):
        person, rng = person_and_rng("benchmark photos", index, seed=0)
        for take in range(each):
            target, domain = np.append(rng.uniform(-190, 190, 2), 0), (DAYLIGHT, DIM_ROOM)[take % 2]
            yield person, Scene.random(rng, CAMERA, SIZE, 520, target, domain), rng


def in_photo(layer: np.ndarray, strip: Strip) -> np.ndarray:
    return cv2.warpPerspective(layer, strip.view.homography(strip.camera), SIZE)


def quality(model: cudaghr.Model, judge: cudaghr.Model, people: int) -> None:
    """Half are asked to look at the camera, and half anywhere within 20 degrees."""
    scores, refused = {}, 0
    for at, (person, scene, rng) in enumerate(sittings(people, 4)):
        wanted = np.radians(rng.uniform(-20, 20, 2)) * (at % 4 < 2)
        photo, goal = render(person, scene), scene.relabelled(np.r_[wanted, scene.labels[2:]])
        try:
            ours = cudaghr.redirect_image(model, photo, wanted)
        except GazeError:
            refused += 1
            continue
        strip, true = strip_from_image(photo), render(person, goal)
        eyes = in_photo(eye_mask(strip.view.head), strip)[..., None]
        drawn = in_photo(model.redirect(strip.pixels[None], wanted)[0], strip)
        pale, dark = (render(replace(person, iris_colour=np.full(3, v)), goal) for v in (1, 0))
        irises = cv2.absdiff(pale, dark)[..., 1]
        irises = irises > 0.6 * irises.max()
        pasted = (photo * (1 - eyes) + drawn * eyes).astype(np.uint8)
        images = {"input": photo, "plain paste": pasted, "ours": ours, "true picture": true}
        for name, image in images.items():
            read, _ = judge.estimate(strip_from_image(image).pixels[None])
            colours = np.float32([[image[irises].mean(0), true[irises].mean(0)]]) / 255
            found, real = cv2.cvtColor(colours, cv2.COLOR_RGB2Lab)[0, :, 1:]
            distance = (cv2.absdiff(image, true) * eyes).mean() / eyes.mean()
            scores.setdefault(name, []).append(
                (error_degrees(read[0], wanted), distance, np.linalg.norm(found - real))
            )
    print("| Picture | Gaze error | Distance | Closer than the input | Iris colour |")
    for name, values in scores.items():
        error, distance, colour = np.mean(values, 0)
        closer = np.mean(np.array(values)[:, 1] < np.array(scores["input"])[:, 1])
        print(f"| {name} | {error:.2f} | {distance:.1f} | {closer:.0%} | {colour:.1f} |")
    print(f"Of {4 * people} photos, {refused} were left alone.\n")


def frames_of(person: Person, scene: Scene, count: int, moving: bool) -> Iterator[np.ndarray]:
    """Two seconds of rendered movement, over and over, under fresh sensor noise."""
    clean, rng = replace(scene, domain=replace(scene.domain, noise=0)), np.random.default_rng(0)
    turns = np.linspace(0, 2 * np.pi, 60 if moving else 1, endpoint=False)
    offsets = np.radians([8, 12, 5, 8]) * np.sin(turns[:, None] + np.arange(4)) * moving
    loop = [render(person, clean.relabelled(scene.labels + offset)) for offset in offsets]
    noise = rng.normal(0, 3, (SIZE[1] + 512, SIZE[0], 3)).round().astype(np.int8)
    for index in range(count):
        grain = noise[rng.integers(512) :][: SIZE[1]]
        yield cv2.add(loop[index % len(loop)], grain, dtype=cv2.CV_8U)


def flicker(frames: Iterable[np.ndarray], eyes: np.ndarray) -> float:
    return np.abs(np.diff(np.array([frame[eyes] for frame in frames], float), axis=0)).mean()


def decoded(clip: Path) -> Iterator[np.ndarray]:
    return (frame() for frame in video_frames(Entry.at(clip)))


def steadiness(scratch: Path, model: cudaghr.Model) -> None:
    """Before the encoder too, since that smooths noise by itself."""
    clip, output, ratios = scratch / "still.mp4", scratch / "out.mp4", []
    for person, scene, _ in sittings(5, 2):
        write_video(clip, frames_of(person, scene, 60, moving=False), SIZE)
        view = View.of(scene.pose)
        eyes = cv2.warpPerspective(eye_mask(view.head), view.homography(CAMERA), SIZE) > 0.5
        stream = cudaghr.Stream(model, [0, 0])
        plain = flicker((stream(frame, at / 30) for at, frame in enumerate(decoded(clip))), eyes)
        cudaghr.redirect(model, clip, output, [0, 0], overwrite=True, progress=False)
        ratios.append(
            np.array([plain, flicker(decoded(output), eyes)]) / flicker(decoded(clip), eyes)
        )
    before, after = np.max(ratios, 0)
    print(f"Worst flicker over the input's: {before:.2f} before encoding, {after:.2f} after.\n")


def speed(scratch: Path, model: str, paper_size: str | None) -> None:
    header()
    person, scene, _ = next(sittings(1, 1))
    jobs = [
        ("", model, 300),
        ("", model, 3000),
        *[(", paper size", paper_size, 300)] * bool(paper_size),
    ]
    for name, path, count in jobs:
        if not (clip := scratch / f"moving-{count}.mp4").exists():
            write_video(clip, frames_of(person, scene, count, moving=True), SIZE)
        # Untrained weights read any angle, and --force keeps those frames from being skipped.
        line = ("-o", scratch / "out.mp4", "--look-at-camera", "--force", "--overwrite")
        done = gaze("redirect", path, clip, *line)
        note = f"{done.peak_mb:.0f} MB"
        row(f"Redirect {count:,} frames{name}", count / done.seconds, "frames/s", note=note)
    done = gaze("estimate", model, scratch / "moving-3000.mp4")
    row("Estimate 3,000 frames", 3000 / done.seconds, "frames/s", note=f"{done.peak_mb:.0f} MB")
    (folder := scratch / "photos").mkdir(exist_ok=True)
    for index, frame in enumerate(frames_of(person, scene, 500, moving=True)):
        cv2.imwrite(folder / f"{index}.jpg", frame[..., ::-1])
    line = ("--look-at-camera", "--overwrite", "-o")
    done = gaze("redirect", model, folder, *line, scratch / "redirected")
    row("Redirect 500 photos", 500 / done.seconds, "photos/s", note=f"{done.peak_mb:.0f} MB")
    done = gaze("redirect", model, folder / "0.jpg", *line, scratch / "one.jpg")
    row("Redirect one photo", done.seconds, "s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("model")
    parser.add_argument("judge")
    parser.add_argument("--paper-size", help="a model of that size, trained or not")
    parser.add_argument("--only", choices=["quality", "steadiness", "speed"])
    parser.add_argument("--people", type=int, default=30)
    given = parser.parse_args()
    given.scratch.mkdir(parents=True, exist_ok=True)
    if given.only in (None, "quality"):
        quality(cudaghr.load(given.model), cudaghr.load(given.judge), given.people)
    if given.only in (None, "steadiness"):
        steadiness(given.scratch, cudaghr.load(given.model))
    if given.only in (None, "speed"):
        speed(given.scratch, given.model, given.paper_size)


if __name__ == "__main__":
    main()
