"""The one way in for pictures, from files and from PIL."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from otgm.data.images import open_rgb, sizes_of
from otgm.errors import OtgmError

RAMP = np.tile(np.linspace(0, 1, 64), (64, 1))


def both_ways(path):
    with Image.open(path) as image:
        from_pil = np.array(open_rgb(image))
    assert np.array_equal(from_pil, open_rgb(path))
    return from_pil.astype(int)


@pytest.mark.parametrize(
    ("name", "dtype", "low", "high"),
    [
        ("full.png", "u2", 0, 65535),
        ("twelve.png", "u2", 0, 4095),
        ("big-endian.tif", ">u2", 30000, 31000),
        ("deep.pgm", "u2", 0, 1023),
        ("signed.tif", "i4", -1000, 3000),
        ("shares.tif", "f4", 0, 1),
        ("faint.tif", "f4", -1e-9, 1e-9),
    ],
)
def test_any_depth_keeps_its_contrast(tmp_path, name, dtype, low, high):
    values = (low + RAMP * (high - low)).astype(dtype)
    values[0, :2] = (np.nan, np.inf) if dtype == "f4" else 65535  # dead and hot pixels
    Image.fromarray(values).save(tmp_path / name)
    assert np.abs(both_ways(tmp_path / name)[1:] - 255 * RAMP[1:, :, None]).max() <= 1


@pytest.mark.parametrize(("dtype", "low", "high"), [("i1", -128, 127), ("u4", 0, 4e9), ("i2", -900, 900)])
def test_a_tiff_keeps_the_sign_of_its_numbers(tmp_path, dtype, low, high):
    tifffile.imwrite(tmp_path / "a.tif", (low + RAMP * (high - low)).astype(dtype))
    assert np.abs(both_ways(tmp_path / "a.tif") - 255 * RAMP[..., None]).max() <= 1.5


@pytest.mark.parametrize("fill", [-9999, -3.4e38, 1e20])
def test_a_fill_for_missing_data_does_not_flatten_the_rest(fill):
    values = np.where(np.arange(64)[:, None] < 8, fill, RAMP).astype("f4")
    assert np.abs(np.array(open_rgb(Image.fromarray(values)))[8:] - 255 * RAMP[8:, :, None]).max() <= 5


def test_what_pillow_would_garble_or_cannot_open_is_refused(tmp_path):
    planes = np.stack([4095 * RAMP] * 3).astype("u2")
    tifffile.imwrite(tmp_path / "planes.tif", planes, photometric="rgb", planarconfig="separate")
    Image.new("L", (4, 4)).save(tmp_path / "closed.png")
    with Image.open(tmp_path / "closed.png") as closed:
        pass
    for picture, message in (
        (tmp_path / "planes.tif", "separate planes"),
        (closed, "closed"),
        (RAMP, "ndarray"),
    ):
        with pytest.raises(OtgmError, match=message):
            open_rgb(picture)


def test_well_used_sixteen_bits_equal_their_eight_bit_copy():
    grey = (50 + 100 * RAMP).astype(np.uint8)
    assert open_rgb(Image.fromarray(grey.astype(np.uint16) * 257)) == open_rgb(Image.fromarray(grey))


def test_sixteen_bit_colours_keep_their_contrast_or_are_refused(tmp_path):
    def save(highest):  # Pillow writes no such file
        rows = b"".join(b"\0" + row.tobytes() for row in (RAMP * highest).repeat(3, axis=1).astype(">u2"))
        chunks = (
            b"IHDR" + struct.pack(">IIBBBBB", 64, 64, 16, 2, 0, 0, 0),
            b"IDAT" + zlib.compress(rows),
            b"IEND",
        )
        framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
        (tmp_path / "deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
        return tmp_path / "deep.png"

    assert np.abs(both_ways(save(4095)) - 255 * RAMP[..., None]).max() <= 17
    (tmp_path / "deep.ppm").write_bytes(b"P6 64 64 65535 " + (4095 * RAMP).repeat(3).astype(">u2").tobytes())
    assert np.abs(both_ways(tmp_path / "deep.ppm") - 255 * RAMP[..., None]).max() <= 17
    with pytest.raises(OtgmError, match=r"deep\.png.*too few of their 16 bits"):
        open_rgb(save(255))


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
@pytest.mark.parametrize("name", ["RGBA.png", "LA.png", "P.png", "RGBA.gif", "RGBA.tif"])
def test_ink_on_a_transparent_ground_stays_visible(tmp_path, name, ink, ground):
    pixels = np.full((8, 8, 4), ink, np.uint8)
    pixels[..., 3] = 255 * np.eye(8)
    Image.fromarray(pixels).convert(name.partition(".")[0]).save(tmp_path / name)
    assert np.abs(both_ways(tmp_path / name)[..., 0] - np.where(np.eye(8), ink, ground)).max() <= 3


def test_a_cut_out_hides_its_background():
    pixels = np.array([[[0, 90, 0, 255], [200, 0, 0, 0], [0, 0, 0, 128]]], np.uint8)
    assert np.array(open_rgb(Image.fromarray(pixels))).tolist() == [[[0, 90, 0], [255] * 3, [127] * 3]]
    with pytest.raises(OtgmError, match="wholly transparent"):
        open_rgb(Image.new("RGBA", (4, 4)))


@pytest.mark.parametrize("name", ["phone.jpg", "phone.png", "phone.tif"])
def test_pictures_are_turned_upright_once(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: a quarter turn clockwise
    Image.fromarray((255 * RAMP[:40]).astype(np.uint8)).convert("RGB").save(tmp_path / name, exif=exif)
    assert np.abs(both_ways(tmp_path / name)[..., 0] - 255 * RAMP[:40].T).max() <= 3
    assert sizes_of(tmp_path / name)[0] == open_rgb(open_rgb(tmp_path / name)).size == (40, 64)
