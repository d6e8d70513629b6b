"""A user's own photos, videos, tables and calibrations."""

import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from gazeprep import Camera, Entry, Frame, GazeError, StripFile, preprocess
from gazeprep.media.calibration import Calibration
from gazeprep.media.video import write_video
from gazeprep.readers.folder.gaze_table import read_gaze_table
from gazeprep.readers.folder.reader import read
from gazeprep.readers.frames import GazeAngles
from gazeprep.readers.registry import reader_for


@pytest.fixture
def table(tmp_path):
    def read(text):
        (tmp_path / "gaze.csv").write_text(text, "utf-8", newline="")
        return list(read_gaze_table(Entry.at(tmp_path / "gaze.csv")))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "file,pitch_deg,yaw_deg\na.jpg,10.5,-20\n",
        "file,pitch,yaw\n,(deg),(deg)\na.jpg,10.5,-20\n",
        "file,pitch_deg,yaw_deg\na.jpg,10.5°,-20 degrees\n",
        "\ufeffMy study\r\n\r\nFile;Yaw (degrees);Pitch (°);note\r\n;;;\r\na.jpg;-20;10,5;fine\r\n",
        'image\tgaze_pitch_rad\tgaze_yaw_rad\n"a.jpg"\t 0.18326\t\N{MINUS SIGN}0.349066\n',
    ],
)
def test_tables_as_people_save_them(table, text):
    (row,) = table(text)
    assert row.file == "a.jpg"
    assert np.degrees([row.target.pitch, row.target.yaw]) == pytest.approx([10.5, -20], abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,pitch,yaw\na.jpg,1,2", "unit in each name"),
        ("file,pitch_rad,yaw_rad\na.jpg,10,20", "beyond 90 degrees"),
        ("file,pitch_deg,yaw_deg\na.jpg,10,5,20", "line 2 has more cells"),
        ("file;x_mm;y_mm;z_mm\na.jpg;1,200;5;0", "decimals or thousands"),
        ("file,pitch_deg,yaw_deg\na.jpg,10,", "not a number"),
        ("file;frame;pitch_deg;yaw_deg\na.mp4;1,000;5;0", "decimals or thousands"),
        ("file,x_mm,y_mm,z_mm\na.jpg,1 cm,2,3", "not a number"),
        ("a.jpg,10,20", "no header"),
    ],
)
def test_ambiguous_tables_name_the_cause(table, text, message):
    with pytest.raises(GazeError, match=message):
        table(text)


@pytest.mark.parametrize(
    "cells", ["1,000;1,200.5", "1.000;1.200,5", "1 000;1\xa0200,5", "1000.0;1200.5"]
)
def test_thousands_that_leave_no_doubt(table, cells):
    (row,) = table(f"file;frame;x_mm;y_mm;z_mm\na.mp4;{cells};2;3")
    assert (row.frame, *row.target) == (1000, 1200.5, 2, 3)


def test_a_calibration_as_people_type_it(tmp_path):
    lines = ["# mine", 'image_width: "800"', "image_height:\xa0600", "camera_matrix:"]
    lines += ["\tdata: [760, 0, 404, 0, 762, 296, 0, 0, 1]", "dist_coeffs: [0.1, 0, 0, 0]"]
    (tmp_path / "camera.yml").write_text("\r".join(lines), "utf-16", newline="")
    expected = Calibration(Camera(760, 762, 404, 296, (0.1,)), (800, 600))
    assert Calibration.read(Entry.at(tmp_path / "camera.yml")) == expected


@pytest.fixture
def own(raw, tmp_path):
    (tmp_path / "own/Zoë K").mkdir(parents=True)
    shutil.copy(raw("folder") / "person1/photo1.jpg", tmp_path / "own/Zoë K/a.JPG")
    return tmp_path / "own"


def test_a_video_and_a_photo_with_some_angles(own, tmp_path):
    photo = np.array(Image.open(own / "Zoë K/a.JPG"))
    write_video(own / "Zoë K/clip.mp4", [photo] * 3, photo.shape[1::-1])
    (own / "gaze.csv").write_text("file,frame,pitch_deg,yaw_deg\nZoë K/clip.mp4,1,10,20\n", "utf-8")
    strips = StripFile(preprocess("folder", own, tmp_path / "out.h5").output)
    assert strips.counts == {"Zoë K": 4} and strips.attributes["intrinsics"] == "guessed"
    assert np.isnan(strips.labels()[:, 0]).tolist() == [True, True, False, True]
    assert np.degrees(strips.labels()[2, :2]) == pytest.approx([10, 20], abs=4)


def test_the_focal_length_comes_from_exif(own, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 43
    Image.open(own / "Zoë K/a.JPG").save(own / "Zoë K/a.JPG", exif=exif)
    strips = StripFile(preprocess("folder", own, tmp_path / "out.h5").output)
    assert strips.column("camera_parameters")[0, 0] == pytest.approx(1000, rel=0.01)


def test_a_calibration_of_another_camera_is_refused(own, raw, tmp_path):
    shutil.copy(raw("xgaze") / "calibration/cam_calibration/cam04.xml", own / "calibration.xml")
    with pytest.raises(GazeError, match="calibration does not fit"):
        preprocess("folder", own, tmp_path / "out.h5")


def left_out(output):
    lines = output.with_suffix(".skipped.jsonl").read_text().splitlines()
    return {entry["file_name"]: entry["reason"] for entry in map(json.loads, lines)}


def stamps(folder):
    return {recording.subject: recording.stamp for recording in read(Entry.at(folder))}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Zoë", "José Muñoz", "Œuvre’s €", "ÅÄÖß", "à"])  # noqa: RUF001
def test_tables_in_excels_encodings(tmp_path, encoding, name):
    (tmp_path / "gaze.csv").write_text(f"file;pitch (°);yaw (°)\n{name}.jpg;1;2\n", encoding)
    (row,) = read_gaze_table(Entry.at(tmp_path / "gaze.csv"))
    assert row.file == f"{name}.jpg"


@pytest.mark.parametrize(("name", "gap"), [("gaze.txt", ","), ("gaze.txt", " "), ("x.dat", "\t")])
def test_a_table_is_read_whatever_text_file_it_is(own, name, gap):
    (own / "Zoë K" / name).write_text("file,pitch_rad,yaw_rad\na.jpg,0.1,0.2".replace(",", gap))
    (own / "README.txt").write_text("Each file, by name,\nis a photo.")
    frame, readme = next(read(Entry.at(own))).frames()
    assert frame.target == GazeAngles(0.1, 0.2) and readme.reason == "not a photo or video"


@pytest.mark.parametrize("name", ["gaze.xlsx", "gaze.txt", "Labels.json", "calibration.npz"])
def test_labels_or_a_calibration_that_cannot_be_read_stop_the_run(own, name):
    (own / name).write_text("a.jpg 1 2")
    with pytest.raises(GazeError, match=f"{name} seems to"):
        stamps(own)


def test_a_wrapper_folder_never_merges_people(raw, tmp_path):
    inner = shutil.copytree(raw("folder"), tmp_path / "download/study")
    (tmp_path / "download/README.md").touch()
    with pytest.raises(GazeError, match="download/study, which has person1 and person2"):
        stamps(tmp_path / "download")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "download")
    assert list(stamps(archive)) == ["person1", "person2", "person3"]
    (inner / "one_person.txt").touch()
    (recording,) = read(Entry.at(tmp_path / "download"))
    frames = [frame for frame in recording.frames() if isinstance(frame, Frame)]
    assert recording.subject == "study" and len(frames) == 24
    assert {frame.camera(frame.picture()).fx for frame in frames} == {760}


def test_a_stamp_follows_its_own_subjects_files_only(raw_copy, tmp_path):
    root = raw_copy("folder")
    before = stamps(root)
    root = root.rename(tmp_path / "moved")
    shutil.copytree(root / "person1", root / "person0")
    (root / "person1/notes.md").touch()
    shutil.copyfile(root / "person2/photo2.jpg", root / "person2/photo1.jpg")
    table = root / "person3/gaze.csv"
    table.write_text(table.read_text().rstrip() + ".5\n")
    assert [stamps(root)[name] == stamp for name, stamp in before.items()] == [True, False, False]


@pytest.mark.parametrize("kind", ["gazecapture", "mpiigaze", "columbia", "xgaze", "eyediap"])
def test_a_replaced_frame_of_any_dataset_changes_one_stamp(raw_copy, tmp_path, kind):
    root = raw_copy(kind)
    before = [recording.stamp for recording in reader_for(kind)(Entry.at(root))]
    root = root.rename(tmp_path / "moved")
    frame = min(path for path in root.rglob("*") if path.suffix.lower() in (".jpg", ".mov"))
    frame.write_bytes(frame.read_bytes() + b"\0")
    after = [recording.stamp for recording in reader_for(kind)(Entry.at(root))]
    assert sum(old != new for old, new in zip(before, after, strict=True)) == 1


def test_nothing_of_a_folder_is_dropped_unlisted(own, tmp_path):
    photo = Image.open(own / "Zoë K/a.JPG")
    for name in ("b.gif", "c.webp", "d.tif", "e.mpo"):
        photo.save(own / "Zoë K" / name, save_all=True, append_images=[photo.rotate(5)])
    (own / "Zoë K/.thumbnails").mkdir()
    for name in ("notes.pdf", "Zoë K/.f.jpg", "Zoë K/g.mp4", "Zoë K/h.dng", ".DS_Store"):
        (own / name).write_text("words")
    (own / "Zoë K/i.jpg").symlink_to("nowhere")
    summary = preprocess("folder", own, tmp_path / "out.h5", workers=1)
    assert summary.kept == 5
    assert {name.removeprefix("Zoë K/"): why for name, why in left_out(summary.output).items()} == {
        **dict.fromkeys(["b.gif", "c.webp", "d.tif", "e.mpo"], "further frames"),
        **dict.fromkeys([".f.jpg", ".thumbnails/"], "hidden"),
        "notes.pdf": "not a photo or video",
        "g.mp4": "corrupt video",
        "h.dng": "unsupported format",
        "i.jpg": "missing file",
    }
