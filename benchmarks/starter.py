"""Prints the figures of docs/starter.md.

python -m benchmarks.starter SHARED COLUMBIA.h5 INTEL.xml iris_landmark.tflite [--only PART...]

SHARED holds data/london, data/webcam and data/mpiifacegaze. Intel's network needs `openvino`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import cached_property
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np

import cudaghr
import gazeprep
from cudaghr.inference.photos.editing import RedirectStats, edited_photo
from cudaghr.inference.photos.target import RedirectTarget
from gazeprep.angles import error_degrees
from gazeprep.faces.detected import EYE_LANDMARKS
from gazeprep.faces.tracking import FaceTracker
from gazeprep.geometry.normalization import eye_corners
from gazeprep.media.pictures import Picture
from gazeprep.media.video_copy import H264
from gazeprep.synth.datasets import render_strips
from gazeprep.synth.scene import DAYLIGHT
from scripts.eye_state.sources import load_outliner, outlined, sides
from scripts.starter.real import HEAD_PITCH

from .intel import IntelJudge

EYES_APART_MM, SHUT_FRAMES = 63, [43, 44, 45, 218, 219]
DIRECTIONS = np.array([(np.sin(turn), np.cos(turn)) for turn in np.arange(8) * np.pi / 4])


def decoded(path):
    with av.open(path) as file:
        return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]


def encode_again(clip, output):
    """With our encoder's settings, and none of our code."""
    with av.open(clip) as file, av.open(output, "w") as copy:
        source = file.streams.video[0]
        stream = copy.add_stream("libx264", source.guessed_rate, H264)
        decoder, encoder = source.codec_context, stream.codec_context
        encoder.width, encoder.height = decoder.width, decoder.height
        decoder.thread_type = encoder.thread_type = "FRAME"
        for frame in file.decode(source):
            frame.pict_type = av.video.frame.PictureType.NONE
            copy.mux(stream.encode(frame))
        copy.mux(stream.encode())


def seconds_of(*command):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
    return time.perf_counter() - start


class Measures:
    def __init__(self, arguments, scratch):
        self.data, self.columbia, self.scratch = (
            arguments.shared / "data",
            arguments.columbia,
            scratch,
        )
        self.name, self.model = arguments.model, cudaghr.load(arguments.model)
        self.judge, self.outliner = IntelJudge(arguments.intel), load_outliner(arguments.outliner)

    @cached_property
    def london(self):
        """The half of the people that no constant was fitted on: each photo with its reading."""
        people = sorted(path for path in (self.data / "london").iterdir() if path.is_dir())[1::2]
        photos = (path for person in people for path in sorted(person.iterdir()))
        images = [Picture(path.read_bytes()).pixels()[0] for path in photos]
        return [(image, cudaghr.read_faces(self.model, image)[0]) for image in images]

    @cached_property
    def intel_on_london(self):
        return np.array([self.judge(image, reading.face) for image, reading in self.london])

    def irises(self, image, face):
        """For each eye, in mm: the iris's centre, its width and its height."""
        found, corners = [], face.landmarks[EYE_LANDMARKS]
        for centre, step, _ in sides(corners, np.zeros(2)):
            middle, right, top, left, bottom = outlined(image, centre, step, self.outliner)[1]
            found.append([*middle, np.linalg.norm(right - left), np.linalg.norm(top - bottom)])
        return (
            np.array(found)
            * EYES_APART_MM
            / np.linalg.norm(corners[2:].mean(0) - corners[:2].mean(0))
        )

    def reading(self):
        ours, theirs = np.array([r.labels[:2] for _, r in self.london]), self.intel_on_london
        for name, gazes in {"ours": ours, "Intel": theirs}.items():
            errors = [error_degrees(g, np.zeros(2)).mean() for g in (gazes, gazes - gazes.mean(0))]
            print(
                f"London, {name}: {errors[0]:.2f}, or {errors[1]:.2f} without its mean of", end=" "
            )
            print(np.degrees(gazes.mean(0)).round(1))
        file = gazeprep.StripFile(self.columbia)
        gazes, _ = self.model.estimate(file.pixels(file.subjects[44:]))
        errors = error_degrees(gazes, file.labels(file.subjects[44:])[:, :2])
        print(f"Columbia 45-56: {errors.mean():.2f}")
        raw = self.data / "mpiifacegaze"
        output = gazeprep.preprocess("mpiigaze", raw, self.scratch / "p00.h5", workers=1).output
        pixels, labels = gazeprep.StripFile(output).read("p00", 0)
        image = Picture(next(raw.rglob("*.jpg")).read_bytes()).pixels()[0]
        gazes = (
            self.model.estimate(pixels[None])[0][0],
            self.judge(image, cudaghr.read_faces(self.model, image)[0].face),
        )
        print("MPIIFaceGaze, ours and Intel's:", error_degrees(gazes, labels[:2]).round(2))
        render_strips(self.scratch / "plain.h5", DAYLIGHT, people=12, frames=30, seed=7, workers=1)
        file = gazeprep.StripFile(self.scratch / "plain.h5")
        read, true = self.model.estimate(file.pixels())[0], file.labels()
        slopes = [np.polyfit(true[:, axis], read[:, axis], 1)[0] for axis in (0, 1)]
        print("Slopes of pitch and yaw on `gaze synth`:", np.round(slopes, 2))

    def photos(self):
        rows, moves = {10: [], 20: []}, []
        for (image, reading), judged in zip(
            self.london[::2], self.intel_on_london[::2], strict=True
        ):
            face = reading.face
            before = self.irises(image, face)
            for degrees, direction in product(rows, DIRECTIONS):
                turn = np.radians(degrees) * direction
                after = self.edited(image, reading, None, turn)
                change, irises = self.judge(after, face) - judged, self.irises(after, face)
                width, height = (irises[:, 2:] / before[:, 2:]).mean(0)
                sizes = abs(np.sqrt(width * height) - 1), abs(width / height - 1)
                rows[degrees].append(
                    [error_degrees(change, turn), change @ turn / (turn @ turn), *sizes]
                )
        for image, reading in self.london:
            after = self.edited(image, reading, (0, 0), None)
            apart = self.irises(after, reading.face) - self.irises(image, reading.face)
            moves.append(np.linalg.norm(apart[:, :2], axis=1).mean())
        for degrees, found in rows.items():
            print(f"By {degrees}: error, gain, size and roundness {np.mean(found, 0).round(3)}")
            print(
                "  Error in each direction:", np.reshape(found, (-1, 8, 4))[..., 0].mean(0).round(1)
            )
        print(f"Eye contact moves the pupils by {np.mean(moves):.2f} mm.")

    def control(self):
        """What Intel's network makes of real changes of gaze, and of ours, on Columbia 45-56."""
        file = gazeprep.StripFile(self.columbia)
        pixels, labels = file.pixels(file.subjects[44:]), file.labels(file.subjects[44:])
        landmarks, head = np.zeros((68, 2)), np.array([HEAD_PITCH, 0])
        landmarks[EYE_LANDMARKS] = eye_corners(head)
        face = SimpleNamespace(landmarks=landmarks, view=SimpleNamespace(head=head))

        def looking(gaze):
            return pixels[np.abs(labels - [*gaze, 0, 0]).sum(1) < 0.05]

        def read(strips):
            return np.degrees(np.mean([self.judge(strip, face) for strip in strips], 0))

        start = looking((0, 0))
        for gaze in np.radians([(0, 15), (10, 0), (-10, 0)]):
            made = self.model.redirect(start, self.model.estimate(start)[0] + gaze)
            real, ours = (read(strips) - read(start) for strips in (looking(gaze), made))
            print(f"By {np.degrees(gaze).round()}: real {real.round(1)}, ours {ours.round(1)}")

    def edited(self, image, reading, gaze, by):
        target = RedirectTarget.of(self.model.card, gaze, by)
        return edited_photo(self.model, image, [reading], target, RedirectStats())

    def video(self):
        frames, stream = (
            decoded(self.data / "webcam/reading.mp4"),
            cudaghr.Stream(self.model, (0, 0)),
        )
        tracker, camera = FaceTracker(), Picture(frames[0]).likely_camera()
        gazes, eyes, shut = [], [], []
        for at, frame in enumerate(frames):
            pair, (face,) = (frame, stream(frame, at / 30)), tracker(frame, camera, at / 30)
            if face.flags:
                shut.append(at)
                assert pair[1] is frame
            else:
                gazes.append([self.judge(image, face) for image in pair])
            eyes.append([face.view.warp(image, camera) for image in pair])
        assert {*SHUT_FRAMES} <= {*shut}
        gazes = np.array(gazes)
        spreads = np.degrees(np.linalg.norm(gazes.std(0), axis=1))
        centre = error_degrees(gazes[:, 1].mean(0), self.intel_on_london.mean(0))
        print(f"Spread before and after: {spreads.round(2)}. From London's centre: {centre:.2f}.")
        print("  Mean before and after:", np.degrees(gazes.mean(0)).round(1).tolist())
        flicker = np.abs(np.diff(np.array(eyes, np.int16), axis=0)).mean((0, 2, 3, 4))
        print(f"Flicker over the input's: {flicker[1] / flicker[0]:.2f}. Left alone: {shut}.")

    def speed(self):
        clip, stream, times = (
            self.data / "webcam/reading.mp4",
            cudaghr.Stream(self.model, (0, 0)),
            [],
        )
        for at, frame in enumerate(decoded(clip)):
            frame, start = cv2.resize(frame, (1920, 1080)), time.perf_counter()
            stream(frame, at / 30)
            times.append(1000 * (time.perf_counter() - start))
        print("ms for a 1080p frame, median and 95%:", np.percentile(times, [50, 95]).round(1))
        start = time.perf_counter()
        encode_again(clip, self.scratch / "plain.mp4")
        middle = time.perf_counter()
        cudaghr.redirect(self.model, clip, self.scratch / "contact.mp4", (0, 0), progress=False)
        plain, edited = middle - start, time.perf_counter() - middle
        print(f"The clip: {plain:.2f} s with no edit, {edited:.2f} s with.")
        photo, output = next((self.data / "london").rglob("*.jpg")), self.scratch / "contact.jpg"
        line = "-m", "gaze_cli", "redirect", self.name, photo, "-o", output, "--look-at-camera"
        print(
            "Seconds for one photo:",
            np.round([seconds_of(*line, "--overwrite") for _ in range(3)], 2),
        )


def main():
    parser, parts = (
        argparse.ArgumentParser(description=__doc__),
        ["reading", "photos", "control", "video", "speed"],
    )
    for name in ("shared", "columbia", "intel", "outliner"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures = Measures(arguments, Path(scratch))
        for part in arguments.only:
            getattr(measures, part)()


if __name__ == "__main__":
    main()
