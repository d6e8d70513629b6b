"""Fit data_manifests/mesh_blends.json: each iBUG point as a blend of face-mesh vertices.

    python benchmarks/calibrate_mesh.py FACES.xml... > data_manifests/mesh_blends.json

The XML files are in dlib's format, with 68 points a face. The 13 pose points are also fitted to
rendered frames. Held-out errors go to stderr.
"""

import json
import sys
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from gazeprep.angles import error_degrees
from gazeprep.faces.detected import Box
from gazeprep.faces.landmarkers.mesh import OUTER_EYE_VERTICES, MeshLandmarker
from gazeprep.geometry.camera import Camera
from gazeprep.geometry.head_pose import FACE_POINTS, POSE_LANDMARKS, fit_pose
from gazeprep.geometry.normalization import View
from gazeprep.synth.person import Person
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM, Scene

MIRRORED = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40,
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1,
]  # fmt: skip
FOLDS = 5
REAL_SHARE = 0.5
RIDGE = 1e-4
POSE_VERTICES, OTHER_VERTICES = 40, 6


@dataclass
class Sample:
    mesh: np.ndarray
    points: np.ndarray
    camera: Camera
    person: int
    real: bool


def real_samples(mesh: MeshLandmarker, files: list[Path], rng: np.random.Generator) -> list[Sample]:
    """Each face in eight framings, half of them mirrored."""
    faces = [
        (file.parent / image.attrib["file"], box)
        for file in files
        for image in ET.parse(file).iter("image")
        for box in image.iter("box")
    ]
    samples, camera = [], Camera(1500, 1500, 240, 240)
    for person, (path, box) in enumerate(faces):
        image = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
        points = np.array([[float(part.attrib[k]) for k in "xy"] for part in box.iter("part")])
        for view in range(8):
            scale = rng.uniform(170, 230) / np.ptp(points, axis=0).max()
            warp = cv2.getRotationMatrix2D(points.mean(0), rng.uniform(-8, 8), scale)
            warp[:, 2] += 240 - points.mean(0)
            framed = cv2.warpAffine(image, warp, (480, 480), flags=cv2.INTER_CUBIC)
            moved = cv2.transform(points[None], warp)[0]
            if view % 2:
                framed, moved = cv2.flip(framed, 1), (moved * [-1, 1] + [479, 0])[MIRRORED]
            vertices = detect(mesh, framed)
            if vertices is not None and np.linalg.norm(vertices[4, :2] - moved[30]) < 30:
                samples += both_crops(mesh, framed, Sample(vertices, moved, camera, person, True))
    return samples


def rendered_samples(mesh: MeshLandmarker, people: int, rng: np.random.Generator) -> list[Sample]:
    samples = []
    for index in range(people):
        person = Person.random(rng)
        for _ in range(10):
            focal = rng.uniform(580, 1100)
            camera, target = Camera(focal, focal, 240, 320), np.r_[rng.uniform(-180, 180, 2), 0]
            domain = (DAYLIGHT, DIM_ROOM)[index % 2]
            scene = Scene.random(rng, camera, (480, 640), 0.6 * focal, target, domain)
            scene = scene.relabelled(scene.labels * [1, 1, 1.3, 1.7])  # Wider than synth's heads.
            image = render(person, scene)
            points = np.full((68, 2), np.nan)
            points[POSE_LANDMARKS] = camera.project(scene.pose.apply(FACE_POINTS))
            if (vertices := detect(mesh, image)) is not None:
                samples += both_crops(mesh, image, Sample(vertices, points, camera, index, False))
    return samples


def detect(mesh: MeshLandmarker, image: np.ndarray) -> np.ndarray | None:
    boxes = mesh.near(image) or mesh.far(image)
    return mesh.vertices(image, boxes[0]) if boxes else None


def both_crops(mesh: MeshLandmarker, image: np.ndarray, detected: Sample) -> list[Sample]:
    """The sample from the detector's crop, and from the crop that tracking would make."""
    tracked = mesh.vertices(image, Box.around(detected.mesh, OUTER_EYE_VERTICES))
    if tracked is None:
        return [detected]
    return [detected, Sample(**vars(detected) | {"mesh": tracked})]


def fit_blends(samples: list[Sample]) -> np.ndarray:
    """(68, 468) weights. Each row sums to 1, so a blend moves, turns and scales with the face."""
    meshes = np.array([sample.mesh[:, :2] for sample in samples])
    points = np.array([sample.points for sample in samples])
    real = np.array([sample.real for sample in samples])
    shares = np.where(real, REAL_SHARE / real.sum(), (1 - REAL_SHARE) / (~real).sum())
    weights = np.sqrt(shares) / meshes.std(1).mean(1)
    blends = np.zeros((68, meshes.shape[1]))
    for index, blend in enumerate(blends):
        known = ~np.isnan(points[:, index, 0])
        misses = (meshes - points[:, index, None])[known] * weights[known, None, None]
        misses = misses.transpose(1, 0, 2).reshape(len(blend), -1)
        gram = misses @ misses.T
        distances = np.diag(gram)
        gram = gram + RIDGE * np.diag(1 + distances / np.median(distances))
        chosen = np.argsort(distances)[: len(blend) if index in POSE_LANDMARKS else OTHER_VERTICES]
        while True:  # Drop the least useful tenth until few enough are left.
            solution = np.linalg.solve(gram[np.ix_(chosen, chosen)], np.ones(len(chosen)))
            if len(chosen) <= POSE_VERTICES:
                break
            chosen = chosen[
                np.argsort(-np.abs(solution))[: max(POSE_VERTICES, len(chosen) * 9 // 10)]
            ]
        blend[chosen] = solution / solution.sum()
    return blends


def head_angles(points: np.ndarray, camera: Camera) -> np.ndarray:
    return View.of(fit_pose(points[POSE_LANDMARKS], camera)[0]).labels(np.zeros(3))[2:]


def report(samples: list[Sample]) -> None:
    rows = []
    for fold in range(FOLDS):
        blends = fit_blends([sample for sample in samples if sample.person % FOLDS != fold])
        rows += [
            [
                *head_angles(blends @ s.mesh[:, :2], s.camera),
                *head_angles(s.points, s.camera),
                s.real,
            ]
            for s in samples
            if s.person % FOLDS == fold
        ]
    table = np.array(rows)
    for name, real in (("real", 1), ("rendered", 0)):
        found, given = np.split(table[table[:, 4] == real, :4], 2, axis=1)
        people = len({sample.person for sample in samples if sample.real == real})
        print(
            f"{people} {name} faces: mean head error {error_degrees(found, given).mean():.2f}, "
            f"pitch bias {np.degrees(found - given)[:, 0].mean():+.2f} degrees, slopes "
            f"{[round(float(np.polyfit(given[:, k], found[:, k], 1)[0]), 2) for k in (0, 1)]}",
            file=sys.stderr,
        )


def as_json(blends: np.ndarray) -> str:
    lines = []
    for number, blend in enumerate(blends, 1):
        vertices = np.flatnonzero(blend)
        weights = blend[vertices].round(5)
        weights[0] = round(1 - weights[1:].sum(), 5)
        row = json.dumps({"vertices": vertices.tolist(), "weights": weights.tolist()})
        lines.append(f'    "{number}": {row}')
    about = "iBUG points, from 1, as blends of mesh vertices. Made by benchmarks/calibrate_mesh.py."
    return f'{{\n  "about": "{about}",\n  "points": {{\n' + ",\n".join(lines) + "\n  }\n}"


if __name__ == "__main__":
    face_mesh, generator = MeshLandmarker(), np.random.default_rng(68)
    found = real_samples(face_mesh, [Path(name) for name in sys.argv[1:]], generator)
    found += rendered_samples(face_mesh, 200, generator)
    report(found)
    print(as_json(fit_blends(found)))
