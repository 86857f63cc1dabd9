"""Generate images and PDFs with ground-truth words and boxes."""

import io
import zlib

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from data_tfrecord.example import Example, ImageSource

HELVETICA = b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"


def draw_lines(lines, size=(420, 170), font=None, origin=(30, 20), line_pitch=45):
    """Return a white page with `lines` of black text, and the box of each word."""
    image = Image.new("RGB", size, "white")
    draw, font, boxes = ImageDraw.Draw(image), font or ImageFont.load_default(28), []
    for line_index, line in enumerate(lines):
        x, y = origin[0], origin[1] + line_pitch * line_index
        for word in line.split():
            draw.text((x, y), word, "black", font)
            left, top, right, bottom = map(round, draw.textbbox((x, y), word, font))
            glyph_box = compute_content_box(image.crop((left, top, right, bottom)))
            boxes.append(np.add(glyph_box, (left, top, left, top)))
            x += font.getlength(f"{word}  ")
    return image, np.array(boxes)


def split_words(lines):
    """Return the words of all `lines` as a tuple."""
    return tuple(" ".join(lines).split())


def encode_image(image, image_format="PNG", **options):
    """Return the bytes of `image` in `image_format`."""
    image.save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def extract_words(extractor, source, page=0, **fields):
    """Run `extractor` on a PIL image, a path or encoded bytes, without the object detector."""
    source = encode_image(source) if isinstance(source, Image.Image) else source
    example = Example(image=ImageSource(source, page), **fields)
    return extractor.extract(example, read_words=True, detect_objects=False)


def get_centers(boxes):
    """Return the centers `(box_count, 2)` of `boxes`."""
    return np.reshape(boxes, (-1, 2, 2)).mean(1)


def compute_content_box(image):
    """Return the bounding box of the dark pixels."""
    return image.convert("L").point(lambda level: level < 128).getbbox()


def build_pdf(*contents, page_entries=b"", catalog_entries=b"", font=HELVETICA, image=None):
    """Return a PDF with a 300 x 200 point page for each content stream. `/F` and `/I` name the resources."""
    image = (image or Image.new("L", (1, 1))).convert("L")
    image_entries = b"/Subtype /Image /Width %d /Height %d" % image.size
    image_entries += b" /ColorSpace /DeviceGray /BitsPerComponent 8"
    page_references = b" ".join(b"%d 0 R" % (5 + 2 * index) for index in range(len(contents)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R %s >>" % catalog_entries,
        b"<< /Type /Pages /Kids [%s] /Count %d >>" % (page_references, len(contents)),
        font,
        _build_stream(image.tobytes(), image_entries),
    ]
    for content in contents:
        objects.append(
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 300 200] /Contents %d 0 R %s "
            b"/Resources << /Font << /F 3 0 R >> /XObject << /I 4 0 R >> >> >>"
            % (len(objects) + 2, page_entries)
        )
        objects.append(_build_stream(content))
    body, table = b"%PDF-1.7\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, definition in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, definition)
    trailer = b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, len(body))
    return body + table + trailer


def _build_stream(data, entries=b""):
    data = zlib.compress(data)
    return b"<< %s /Filter /FlateDecode /Length %d >>\nstream\n%s\nendstream" % (entries, len(data), data)
