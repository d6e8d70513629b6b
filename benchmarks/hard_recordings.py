"""Rendered recordings with changes of orientation, cuts and bystanders.

python -m benchmarks.hard_recordings prints how many strips show the wrong thing.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gazeprep import Camera, Flag, Frame, Recording, Skipped
from gazeprep.faces.quality import frame_corners
from gazeprep.geometry.head_pose import EYE_CORNERS, FACE_POINTS
from gazeprep.geometry.normalization import aim, posed
from gazeprep.pipeline.strips import Options, make_strips
from gazeprep.pipeline.tasks import subject_of
from gazeprep.synth.person import Person
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM, Scene


def _drifting(scene: Scene, across: float, distance: float, rng) -> Iterator[Scene]:
    head, place = np.radians(rng.uniform(-20, 20, 2)), np.array([across, rng.uniform(0.35, 0.5)])
    while True:
        head, place = head + rng.normal(0, 0.02, 2), place + rng.normal(0, 0.004, 2)
        origin = np.append(scene.camera.rays(place * scene.size), 1) * distance
        yield replace(scene, pose=posed(origin, aim(origin, np.array([1, 0, 0])), head))


def frames_and_eyes(seed: int, count: int) -> Iterator[tuple[Frame, np.ndarray]]:
    """Shots of 3 to 12 frames. In every third, a bystander stands beside the subject."""
    rng = np.random.default_rng([7, seed])
    subject, bystander, shots = Person.random(rng), Person.random(rng), 0
    while count > 0:
        size, shots = ((480, 640), (640, 480))[rng.integers(2)], shots + 1
        camera = Camera(600, 600, size[0] / 2, size[1] / 2)
        target, domain = np.r_[rng.uniform(-150, 150, 2), 0], (DAYLIGHT, DIM_ROOM)[seed % 2]
        scene = Scene.random(rng, camera, size, 400, target, domain)
        scene = replace(scene, eyes_closed=rng.random() < 0.1)
        has_company, side = shots % 3 == 0, rng.choice([0.25, 0.75])
        if has_company:
            own = _drifting(scene, side, rng.uniform(520, 760), rng)
        else:
            own = _drifting(scene, rng.uniform(0.3, 0.7), rng.uniform(330, 600), rng)
        other = _drifting(scene, 1 - side, rng.uniform(400, 560), rng)
        for _ in range(min(count, length := rng.integers(3, 13))):
            shown = next(own)
            image = render(subject, shown)
            if has_company:
                half = np.s_[:, size[0] // 2 :] if side < 0.5 else np.s_[:, : size[0] // 2]
                image[half] = render(bystander, next(other))[half]
            eyes = camera.project(shown.pose.apply(FACE_POINTS[EYE_CORNERS]))
            yield Frame("", image, camera, target, follows=True), eyes.reshape(2, 2, 2).mean(1)
        count -= length


def outcomes(seed: int, count: int) -> Counter[str]:
    """A strip is wrong if an eye is a quarter of the eyes' distance from where it should be."""
    frames, truth = zip(*frames_and_eyes(seed, count), strict=True)
    subject = subject_of(Recording("", lambda: frames, count), Options())
    found: Counter[str] = Counter()
    strips = make_strips(enumerate(frames), Options(), subject=subject)
    for strip, eyes in zip(strips, truth, strict=True):
        if isinstance(strip, Skipped):
            found[strip.reason] += 1
            continue
        misses = frame_corners(strip.view, strip.camera).reshape(2, 2, 2).mean(1) - eyes
        is_right = np.linalg.norm(misses, axis=1).max() < np.linalg.norm(eyes[1] - eyes[0]) / 4
        found["right" if is_right else "wrong" + " blink" * (Flag.BLINK in strip.flags)] += 1
    return found


if __name__ == "__main__":
    print(dict(sum((outcomes(seed, 128) for seed in range(300, 340)), Counter())))
