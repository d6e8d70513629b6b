import csv
import json
import os

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms
from portraits import CAMERA, OWN, PERSON, Oracle, near_the_eyes, photo, scene

import cudaghr
from cudaghr.inference.photos.table import as_row, save_table
from cudaghr.inference.photos.warp_field import eye_mask
from gazeprep import Camera, GazeError, StripFile, find_faces, inspect, preprocess
from gazeprep.geometry.arrows import GAZE_COLOUR
from gazeprep.geometry.normalization import View
from gazeprep.media.video import write_video
from gazeprep.synth.layouts.common import save_calibration
from gazeprep.synth.render import render


def changed(before, after):
    return (before != after).any(-1)


def blue(image):
    """Where the sitter's irises are."""
    return near_the_eyes(scene()) & (image[..., 2] > image[..., 0] + 25.0) & (image[..., 0] < 110)


def iris_places(image):
    between = round(CAMERA.project(View.of(scene().pose).origin[None])[0, 0])
    return np.array([np.argwhere(side).mean(0) for side in np.hsplit(blue(image), [between])])


@pytest.mark.parametrize("degrees", [(0, 0), (4, -8), (14, 12), (-8, 20)])
def test_the_eyes_go_where_the_renderer_would_put_them(degrees):
    goal = scene(np.r_[np.radians(degrees), OWN[2:]])
    before, true, eyes = photo(), render(PERSON, goal), near_the_eyes(goal)
    after = cudaghr.redirect_image(Oracle(), before, np.radians(degrees))
    assert not changed(before, after)[~eyes].any()
    assert cv2.absdiff(after, true)[eyes].mean() < 0.8 * cv2.absdiff(before, true)[eyes].mean()
    start, end, place = map(iris_places, (before, after, true))
    assert np.linalg.norm(end - place) < 0.4 * np.linalg.norm(start - place)
    found, real = (np.median(image[blue(true)], 0) for image in (after, true))
    assert found / found.sum() == pytest.approx(real / real.sum(), abs=0.02)


def test_a_lens_and_a_large_photo_change_nothing():
    lens = Camera(1900, 1900, 960, 720, (-0.3, 0.2, 0, 0, 0))
    place = {"camera": lens, "size": (1920, 1440), "origin": (70, 30, 330)}
    before, true = photo(**place), photo(np.r_[0, 0, OWN[2:]], **place)
    after, eyes = (
        cudaghr.redirect_image(Oracle(), before, [0, 0], camera=lens),
        near_the_eyes(scene(**place)),
    )
    assert not changed(before, after)[~eyes].any()
    assert cv2.absdiff(after, true)[eyes].mean() < 0.8 * cv2.absdiff(before, true)[eyes].mean()


def test_no_change_is_exact_and_a_slight_one_is_slight(trained):
    model, before = cudaghr.load(trained[1]), photo()
    assert np.array_equal(cudaghr.redirect_image(model, before, by=[0, 0]), before)
    slight, large = (
        cv2.absdiff(cudaghr.redirect_image(model, before, by=[0, yaw], force=True), before).sum()
        for yaw in (0.002, -0.3)
    )
    assert 0 < slight < large / 10


def test_the_masks_edge_shows_no_step():
    before = photo()
    after = cudaghr.redirect_image(Oracle(), before, np.radians([-10, -15]))
    (face,) = find_faces(before, CAMERA)
    inside = (
        cv2.warpPerspective(eye_mask(face.view.head), face.view.homography(CAMERA), (480, 360)) > 0
    )
    rim = inside & ~(cv2.erode(inside.view(np.uint8), np.ones((3, 3))) > 0)
    difference = cv2.absdiff(before, after).max(2)
    assert difference[inside].max() > 100 and not difference[~inside].any()
    assert difference[rim].mean() < 0.5 and np.percentile(difference[rim], 99) <= 3


def test_real_photos_change_only_at_the_eyes(shared, trained):
    image = np.array(Image.open(shared / "data/ibug/image_0010.png").convert("RGB"))
    marks = np.loadtxt(shared / "data/ibug/image_0010.pts", skiprows=3, max_rows=68)[36:48]
    after = cudaghr.redirect_image(cudaghr.load(trained[1]), image, by=[0, 0.2], force=True)
    places = np.argwhere(changed(image, after))[:, ::-1]
    nearest = np.linalg.norm(places[:, None] - marks, axis=2).min(1)
    assert len(places) > 500 and nearest.max() < 0.2 * np.ptp(marks[:, 0])


def test_every_face_or_the_chosen_one():
    pair = np.hstack([photo(), photo(origin=(0, 0, 420))])
    for face, sides in {None: [True, True], 0: [True, False], 1: [False, True]}.items():
        after = cudaghr.redirect_image(Oracle(), pair, [0, 0], face=face)
        assert [half.any() for half in np.hsplit(changed(pair, after), 2)] == sides
    with pytest.raises(GazeError, match="--face 2 is not from 0 to 1"):
        cudaghr.redirect_image(Oracle(), pair, [0, 0], face=2)


def test_small_faces_in_a_large_photo_are_found():
    group = np.full((3000, 4000, 3), 120, np.uint8)
    for top, left in [(100, 3600), (1400, 1220), (2700, 30)]:
        group[top : top + 180, left : left + 240] = photo()[::2, ::2]
    faces = find_faces(group, Camera(4000, 4000, 2000, 1500))
    assert [int(face.landmarks[30, 1]) // 1000 for face in faces] == [2, 1, 0]


def test_shut_eyes_and_unknown_angles_are_left_alone_unless_forced():
    with pytest.raises(GazeError, match="blink"):
        cudaghr.redirect_image(Oracle(), photo(eyes_closed=True), [0, 0])
    with pytest.raises(GazeError, match="pitch -30 to 30"):
        cudaghr.redirect_image(Oracle(), photo(), np.radians([0, 45]))
    with pytest.raises(GazeError, match="range"):
        cudaghr.redirect_image(Oracle(), photo(), by=np.radians([0, 30]))
    forced = cudaghr.redirect_image(Oracle(), photo(), by=np.radians([0, 30]), force=True)
    assert changed(photo(), forced).any()


def test_a_model_records_its_range(trained):
    low, high = np.degrees(cudaghr.load(trained[1]).card.trained_range)
    assert [*low[:2], *high[:2]] == pytest.approx([-27, -27, 27, 27], abs=1)


@pytest.mark.parametrize("suffix", [".png", ".webp"])
def test_a_photo_keeps_its_transparency_profile_and_lens(tmp_path, suffix):
    upright = np.dstack([photo(), np.indices((360, 480))[1].astype(np.uint8)])
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 35
    source, output = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    facts = {"exif": exif, "icc_profile": profile, "lossless": True, "exact": True}
    Image.fromarray(np.rot90(upright)).save(source, **facts)
    cudaghr.redirect(Oracle(), source, output, by=[0, 0])
    with Image.open(output) as saved:
        assert np.array_equal(saved, upright) and saved.info["icc_profile"] == profile
        assert ExifTags.Base.Orientation not in saved.getexif()
        assert saved.getexif().get_ifd(ExifTags.IFD.Exif) == {
            ExifTags.Base.FocalLengthIn35mmFilm: 35
        }


def test_a_folder_is_mirrored_and_its_failures_are_named(tmp_path):
    (tmp_path / "in/anna").mkdir(parents=True)
    kinds = ["JPG", "jpeg", "jfif", "mpo", "png", "bmp", "tif", "webp", "avif"]
    good = [f"anna/{n}.{kind}" for n, kind in enumerate(kinds)]
    for name in good:
        Image.fromarray(photo()).save(tmp_path / "in" / name)
    Image.new("RGB", (99, 99)).save(tmp_path / "in/wall.png")
    for name in ("broken.jpg", "raw.dng", "notes.txt", ".hidden.png"):
        (tmp_path / "in" / name).write_text("words")
    for name, target in {"gone.jpg": "x", "gone.mp4": "x", "circle.jpg": "circle.jpg"}.items():
        (tmp_path / "in" / name).symlink_to(target)
    done = cudaghr.redirect(Oracle(), tmp_path / "in", tmp_path / "out", [0, 0])
    reasons = {name: reason.split(":")[0] for name, reason in done.skipped.items()}
    assert reasons == {
        "broken.jpg": "corrupt image",
        "raw.dng": "unsupported format",
        "notes.txt": "not a photo or video",
        ".hidden.png": "hidden",
        "gone.jpg": "missing file",
        "gone.mp4": "missing file",
        "circle.jpg": "missing file",
        "wall.png": "no face",
    }
    assert {p.relative_to(tmp_path / "out").as_posix() for p in tmp_path.glob("out/**/*.*")} == {
        *good
    }
    for output, message in [("out", "already exists"), ("in/new", "inside the input")]:
        with pytest.raises(GazeError, match=message):
            cudaghr.redirect(Oracle(), tmp_path / "in", tmp_path / output, [0, 0])


def test_mistakes_get_one_line_and_destroy_nothing(gaze, trained, tmp_path):
    Image.fromarray(photo()).save(tmp_path / "me.png")
    Image.new("RGB", (99, 99)).save(tmp_path / "wall.png")
    (tmp_path / "link.png").symlink_to("me.png")
    before, line = {p: p.read_bytes() for p in tmp_path.iterdir()}, ("redirect", trained[1])
    gaze(*line, "wall.png", "-o", "me.png", "--look-at-camera", "--overwrite", fails="no face")
    gaze(*line, "me.png", "-o", "link.png", "--gaze", "-5,5", "--overwrite", fails="input itself")
    gaze(*line, "me.png", "-o", "a.png", "--gaze", "5,5,1", fails="PITCH,YAW")
    gaze(*line, "me.png", "-o", "a.png", fails="--look-at-camera")
    assert before == {p: p.read_bytes() for p in tmp_path.iterdir()}
    assert "only the eye strip" in gaze(*line, "me.png", "-o", "a.png", "--head", "0,10")
    assert Image.open(tmp_path / "a.png").size == (256, 64)
    gaze("sweep", trained[1], "me.png")
    assert Image.open(tmp_path / "sweep.png").width > 5 * 256


def test_a_strip_file_gets_labels_to_match(prepared, trained, tmp_path):
    model, source = cudaghr.load(trained[1]), StripFile(prepared("mpiigaze"))

    def redirected(**aim):
        cudaghr.redirect(model, source.path, tmp_path / "a.h5", **aim, force=True, overwrite=True)
        assert not inspect(tmp_path / "a.h5").failures
        return StripFile(tmp_path / "a.h5")

    assert np.array_equal(redirected(by=[0, 0]).pixels(), source.pixels())
    file = redirected(by=[0.1, -0.2])
    assert file.labels() - source.labels() == pytest.approx(
        np.tile([0.1, -0.2, 0, 0], (24, 1)), abs=1e-6
    )
    moved = changed(file.pixels(), source.pixels())
    assert moved.any((1, 2)).all() and not moved[:, [0, -1]].any() and not file.equalized
    file = redirected(head=[0, 0.1], subjects=["p01"])
    drawn = model.redirect(source.pixels("p01"), source.labels("p01")[:, :2], [0, 0.1])
    assert file.equalized and file.subjects == ["p01"]
    assert np.abs(file.pixels() - drawn.astype(int)).max() <= 1
    assert np.allclose(file.labels()[:, 2:], [0, 0.1])


def test_estimates_are_also_in_the_real_cameras_frame(tmp_path):
    video_frame = scene(origin=(60, -40, 330))
    Image.fromarray(render(PERSON, video_frame)).save(tmp_path / "=me.png")
    save_calibration(tmp_path / "lens.yml", CAMERA, video_frame.size)
    options = {"calibration": tmp_path / "lens.yml", "overlay": tmp_path / "arrows.png"}
    (row,) = map(as_row, cudaghr.estimate(Oracle(), tmp_path / "=me.png", **options))
    true = video_frame.target - [60, -40, 330]
    assert [row[f"camera_gaze_{a}"] for a in "xyz"] == pytest.approx(
        true / np.linalg.norm(true), abs=0.015
    )
    assert [row[f"camera_eyes_{a}_mm"] for a in "xyz"] == pytest.approx([60, -40, 330], rel=0.06)
    assert row["gaze_yaw_deg"] == pytest.approx(12) and row["intrinsics"] == "supplied"
    drawn = np.array(Image.open(tmp_path / "arrows.png"))
    yellow = np.argwhere(np.abs(drawn - np.array(GAZE_COLOUR)).max(2) < 60)
    left_eye = CAMERA.project(video_frame.pose.apply(np.array([[-32.5, 0, 0]])))[0]
    assert yellow[:, 1].min() < left_eye[0] - 15  # Positive yaw is toward image left.


def test_the_table_is_csv_or_json_and_never_passes_for_labels(gaze, trained, tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(photo()).save(tmp_path / "in/=me.png")
    Image.new("RGB", (99, 99)).save(tmp_path / "in/wall.png")
    gaze("estimate", trained[1], "in", "-o", "in/gaze.csv")
    rows = list(csv.DictReader((tmp_path / "in/gaze.csv").read_text().splitlines()))
    me, _, wall = json.loads(gaze("estimate", trained[1], "in", "--json"))
    assert (rows[0]["file"], me["file"], me["face"]) == ("'=me.png", "=me.png", 0)
    assert float(rows[0]["gaze_yaw_deg"]) == me["gaze_yaw_deg"] == pytest.approx(12, abs=8)
    assert wall["gaze_yaw_deg"] is None and wall["remark"].startswith("no face")
    with pytest.raises(GazeError, match="estimates"):
        preprocess("folder", tmp_path / "in", tmp_path / "a.h5")


def test_awkward_names_keep_their_rows(tmp_path):
    (tmp_path / "in").mkdir()
    for name in (b"caf\xe9.png", b"a\rb.png"):
        Image.fromarray(photo()).save(tmp_path / "in" / os.fsdecode(name))
    write_video(tmp_path / "in" / os.fsdecode(b"\xff.mp4"), [photo()], (480, 360))
    (tmp_path / "in" / os.fsdecode(b"\xfe.mp4")).write_text("words")
    for kind, read in {"csv": csv.DictReader, "json": json.load}.items():
        rows = cudaghr.estimate(Oracle(), tmp_path / "in", overlay=tmp_path / kind)
        save_table(rows, tmp_path / f"table.{kind}")
        with (tmp_path / f"table.{kind}").open(encoding="utf-8", newline="") as table:
            names = [row["file"] for row in read(table)]
        assert names == ["a\rb.png", r"caf\xe9.png", r"\xfe.mp4", r"\xff.mp4"]
        assert len(list((tmp_path / kind).iterdir())) == 3
