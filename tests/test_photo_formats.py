"""Photos as cameras and phones write them, and what their copies give away."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageOps
from portraits import Oracle, photo

import cudaghr
from gazeprep import GazeError
from gazeprep.media.pictures import Picture

TAG = ExifTags.Base
pillow_heif.register_heif_opener()


def encoded(image, kind="JPEG", **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


@pytest.fixture(scope="module")
def jpeg():
    return encoded(Image.fromarray(photo()), quality=90)


def like_samsung(data):
    """Its scan header says that the last coefficient is 0, where a baseline JPEG has 63."""
    at = data.index(b"\xff\xda") + 12
    assert data[at] == 63
    return data[:at] + b"\0" + data[at + 1 :]


@pytest.mark.parametrize("reduction", [1, 2, 8])
@pytest.mark.parametrize(
    "changed",
    [
        like_samsung,
        lambda data: data[:-2] + bytes(4000) + data[-2:],
        lambda data: data[:-2] + bytes(range(20)) + data[-2:],
        lambda data: data.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1),
        lambda data: data.replace(b"\xff\xdb", b"\xff\xff\xdb", 1),
        lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2", 1),
        lambda data: data + b"a motion photo's video",
    ],
)
def test_a_harmless_warning_changes_no_pixel(jpeg, changed, reduction):
    found, clean = (Picture(data).pixels(reduction) for data in (changed(jpeg), jpeg))
    assert found[1] == reduction and np.array_equal(found[0], clean[0])


def test_damage_is_still_refused(jpeg):
    middle = len(jpeg) // 2
    repeated = jpeg[:middle] + jpeg[middle - 2000 :]
    for data in (jpeg[:middle], like_samsung(jpeg)[:middle], repeated, jpeg[:30]):
        with pytest.raises(GazeError, match="corrupt image"):
            Picture(data).pixels()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["HEIF", "AVIF", "WEBP", "MPO", "TIFF"])
def test_every_format_is_read_upright(kind, orientation):
    image = Image.fromarray(photo()[::4, ::4])
    image.getexif()[TAG.Orientation] = orientation
    picture = Picture(
        encoded(image, kind, exif=image.getexif().tobytes(), quality=95)
        if kind != "TIFF"
        else encoded(image, kind, exif=image.getexif())
    )
    expected = np.array(ImageOps.exif_transpose(image), float)
    assert (picture.height, picture.width, 3) == expected.shape
    assert np.abs(picture.pixels()[0] - expected).mean() < 3


def test_a_108_megapixel_photo_is_read():
    picture = Picture(encoded(Image.new("L", (12000, 9000), 90)))
    assert picture.pixels(8)[0].shape == (1125, 1500, 3)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".heic", ".avif"])
def test_a_copy_tells_no_place_owner_or_device(tmp_path, suffix):
    exif = Image.Exif()
    exif.update({TAG.Artist: "SECRET", TAG.Model: "SECRET", TAG.DateTime: "SECRET"})
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (52.0, 1.0, 2.0)}
    exif[ExifTags.IFD.Exif] = {
        TAG.BodySerialNumber: "SECRET",
        TAG.MakerNote: b"SECRET",
        TAG.FocalLengthIn35mmFilm: 35,
        ExifTags.IFD.Interop: {1: "R03"},
    }
    source = tmp_path / f"in{suffix}"
    Image.fromarray(photo()).save(
        source, exif=exif.tobytes(), xmp=b"<a>SECRET</a>", comment="SECRET"
    )
    assert b"SECRET" in source.read_bytes()
    copies = [tmp_path / f"out{suffix}", tmp_path / "arrows.jpg"]
    cudaghr.redirect(Oracle(), source, copies[0], [0, 0])
    list(cudaghr.estimate(Oracle(), source, overlay=copies[1]))
    for copy in copies:
        with Image.open(copy) as saved:
            assert (
                b"SECRET" not in copy.read_bytes() and ExifTags.IFD.GPSInfo not in saved.getexif()
            )
            assert suffix == ".tif" or saved.getexif().get_ifd(ExifTags.IFD.Interop) == {1: "R03"}
        assert Picture(copy.read_bytes()).focal_35mm == Picture(source.read_bytes()).focal_35mm
