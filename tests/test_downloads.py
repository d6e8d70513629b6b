"""Raw data as it really arrives: packed, nested, renamed, damaged or too large."""

import gc
import io
import json
import shutil
import tarfile
import zipfile

import cv2
import numpy as np
import pytest
from conftest import assert_same_strips
from PIL import ExifTags, Image

from gazeprep import GazeError, StripFile, preprocess, strip_from_image
from gazeprep.media import entries
from gazeprep.media.pictures import Picture
from gazeprep.readers.registry import OUTPUT_NAMES


def skipped(output):
    lines = output.with_suffix(".skipped.jsonl").read_text().splitlines()
    return {entry["file_name"]: entry["reason"] for entry in map(json.loads, lines)}


@pytest.mark.parametrize("kind", OUTPUT_NAMES)
def test_a_zip_with_strays_equals_its_folder(raw, prepared, tmp_path, kind):
    archive = tmp_path / "ein Téléchargement.ZIP"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for path in filter(lambda path: path.is_file(), raw(kind).rglob("*")):
            name = path.relative_to(raw(kind).parent)
            packed.write(path, f"{raw(kind).name}/{name}")
            packed.writestr(f"__MACOSX/{name.parent}/._{name.name}", "stub")
        packed.writestr(f"{raw(kind).name}/.DS_Store", "")
    assert_same_strips(preprocess(kind, archive, tmp_path / "out.h5").output, prepared(kind))


def test_gazecaptures_tar_of_archives_and_a_partial_copy(raw, prepared, tmp_path):
    (tmp_path / "parts").mkdir()
    with tarfile.open(tmp_path / "gazecapture.tar", "w") as whole:
        for name in ("09001", "09002", "09003"):
            part = shutil.make_archive(tmp_path / "parts" / name, "gztar", raw("gazecapture"), name)
            whole.add(part, f"{name}.tar.gz")
    output = preprocess("gazecapture", tmp_path / "gazecapture.tar", tmp_path / "a.h5").output
    assert_same_strips(output, prepared("gazecapture"))
    cut = tmp_path / "parts/09002.tar.gz"
    cut.write_bytes(cut.read_bytes()[:50_000])
    summary = preprocess("gazecapture", tmp_path / "parts", tmp_path / "b.h5")
    assert summary.kept == 16 and skipped(summary.output) == {"09002": "damaged archive"}


def test_each_bad_frame_is_listed_with_its_reason(raw_copy, tmp_path):
    root = raw_copy("gazecapture")
    frames = sorted(root.glob("09001/frames/*"))
    frames[0].unlink()
    frames[1].write_bytes(frames[1].read_bytes()[:9000])
    frames[2].write_text("not a picture")
    Image.new("RGB", Image.open(frames[3]).size, "grey").save(frames[3])
    Image.new("1", (15000, 15000)).save(frames[4], "PNG")
    frames[5].rename(frames[5].with_suffix(".JPG"))
    names = json.loads((root / "09001/frames.json").read_text())
    names[6] = "../../09002/frames/00006.jpg"
    (root / "09001/frames.json").write_text(json.dumps(names))
    summary = preprocess("gazecapture", root, tmp_path / "out.h5")
    assert list(skipped(summary.output).values()) == [
        "missing file", "corrupt image", "corrupt image", "no face", "image too large",
        "path outside the dataset",
    ]  # fmt: skip
    assert summary.kept == 18


def test_keeping_no_frame_is_an_error(tmp_path):
    (tmp_path / "raw").mkdir()
    Image.new("RGB", (64, 64)).save(tmp_path / "raw/wall.png")
    with pytest.raises(GazeError, match=r"No frame .* 1 no face"):
        preprocess("folder", tmp_path / "raw", tmp_path / "out.h5")
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["raw"]


def test_members_that_lead_outside_or_are_too_large_are_never_read(raw, tmp_path, monkeypatch):
    photo = raw("folder") / "person1/photo1.jpg"
    with tarfile.open(tmp_path / "raw.tar", "w") as archive:
        for name in ("a/good.jpg", "b/good.jpg", "a/../../escaped.jpg"):
            archive.add(photo, name)
        link, large = tarfile.TarInfo("a/link.jpg"), tarfile.TarInfo("a/large.jpg")
        link.type, link.linkname, large.size = tarfile.SYMTYPE, str(photo), 2**20 + 1
        archive.addfile(link)
        archive.addfile(large, io.BytesIO(bytes(large.size)))
    monkeypatch.setattr(entries, "MAX_FILE_BYTES", 2**20)
    output = preprocess("folder", tmp_path / "raw.tar", tmp_path / "out.h5").output
    assert StripFile(output).column("file_name").tolist() == [b"a/good.jpg", b"b/good.jpg"]
    assert skipped(output) == {
        "a/large.jpg": "file too large",
        "a/link.jpg": "link or special file",
        "a/(up)/(up)/escaped.jpg": "path outside the dataset",
    }


def test_an_archive_that_inflates_too_far_is_refused(tmp_path):
    member = tarfile.TarInfo("a/zeros.jpg")
    member.size = 2**26
    with tarfile.open(tmp_path / "raw.tar.gz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    with pytest.raises(GazeError, match="50 times its size"):
        preprocess("folder", tmp_path / "raw.tar.gz", tmp_path / "out.h5")


@pytest.fixture(scope="module")
def photo(raw):
    return np.array(Image.open(raw("folder") / "person1/photo1.jpg"))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_exif_rotation_agrees_with_pillow(photo, tmp_path, orientation, suffix):
    from PIL import ImageOps

    exif, path = Image.Exif(), tmp_path / f"turned{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(photo[::4, ::4]).save(path, exif=exif)
    expected = np.array(ImageOps.exif_transpose(Image.open(path)), float)
    assert np.abs(Picture(path.read_bytes()).pixels()[0] - expected).mean() < 1


def test_grey_rgba_and_16_bit_pictures(photo, tmp_path):
    bgr, plain = photo[..., ::-1], strip_from_image(photo)
    kinds = {"rgba.png": cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA)}
    kinds |= dict.fromkeys(["deep.png", "deep.tif"], bgr * np.uint16(257))
    for name, pixels in kinds.items():
        cv2.imwrite(str(tmp_path / name), pixels)
        np.testing.assert_array_equal(strip_from_image(tmp_path / name).pixels, plain.pixels)
    Image.fromarray(photo).convert("L").save(tmp_path / "grey.jpg")
    grey = strip_from_image(np.array(Image.open(tmp_path / "grey.jpg").convert("RGB")))
    np.testing.assert_array_equal(strip_from_image(tmp_path / "grey.jpg").pixels, grey.pixels)


def test_the_largest_of_several_faces_is_taken(photo):
    small = cv2.copyMakeBorder(
        cv2.resize(photo, None, fx=0.6, fy=0.6), 120, 120, 0, 0, cv2.BORDER_REPLICATE
    )
    assert strip_from_image(np.hstack([small, photo])).landmarks[:, 0].min() > small.shape[1]
    assert strip_from_image(np.hstack([photo, small])).landmarks[:, 0].max() < photo.shape[1]


def test_frames_are_freed_without_waiting_for_the_garbage_collector(raw, tmp_path):
    gc.collect()
    gc.disable()
    try:
        preprocess("mpiigaze", raw("mpiigaze"), tmp_path / "out.h5", workers=1)
        assert not [thing for thing in gc.get_objects() if type(thing) is Picture]
    finally:
        gc.enable()
