import base64
import io

from PIL import Image

from data_tfrecord.example import Example, ImageSource
from ssgn_tf.reports.thumbnails import ThumbnailStore


def test_images_are_looked_up_by_image_id_downscaled_and_stored_once(tmp_path):
    Image.new("RGB", (3000, 2000)).save(tmp_path / "7.jpg")
    Image.new("RGB", (30, 20)).save(tmp_path / "b.png")
    store = ThumbnailStore(tmp_path)
    indices = [store.add_image(Example(image_id=name)) for name in ("7", "b.png", "missing", "7")]
    assert indices == [0, 1, None, 0]
    assert [thumbnail["size"] for thumbnail in store.thumbnails] == [(1500, 1000), (30, 20)]
    assert ["missing" in error for error in store.errors] == [True]


def test_tall_receipt_is_not_narrowed(tmp_path):
    Image.new("RGB", (600, 4000)).save(tmp_path / "receipt.png")
    store = ThumbnailStore(tmp_path)
    store.add_image(Example(image_id="receipt"))
    assert store.thumbnails[0]["size"] == (600, 4000)


def test_rotated_scan_is_encoded_upright(tmp_path):
    upright = Image.new("RGB", (40, 80), "white")
    upright.paste("black", (0, 0, 20, 20))
    upright.transpose(Image.Transpose.ROTATE_270).save(tmp_path / "clockwise.png")
    store = ThumbnailStore()
    store.add_image(Example(image=ImageSource(tmp_path / "clockwise.png"), rotation=90))
    decoded = Image.open(io.BytesIO(base64.b64decode(store.thumbnails[0]["url"].split(",")[1]))).convert("L")
    assert decoded.size == (40, 80)
    assert decoded.getpixel((10, 10)) < 50 < 200 < decoded.getpixel((30, 70))
