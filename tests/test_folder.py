"""A user's own photos, videos, tables and calibrations."""

import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from gazeprep import Entry, GazeError, StripFile, preprocess
from gazeprep.readers.gaze_table import read_gaze_table
from gazeprep.video import write_video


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
        ("a.jpg,10,20", "no header"),
    ],
)
def test_ambiguous_tables_name_the_cause(table, text, message):
    with pytest.raises(GazeError, match=message):
        table(text)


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
