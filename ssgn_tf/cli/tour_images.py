"""Draws the images of `ssgn tour`."""

from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont


class TourImage(NamedTuple):
    """An image with the expected answer to each question. An empty answer is not on the page."""

    filename: str
    image: Image.Image
    answers: dict[str, str]


def draw_tour_images() -> list[TourImage]:
    """Draw a receipt, a form and a street sign."""
    return [_draw_receipt(), _draw_form(), _draw_sign()]


def _draw_receipt() -> TourImage:
    image = Image.new("RGB", (520, 720), "#fbfaf6")
    _draw_text(image, (260, 60), "MAPLE STREET BAKERY", 34, anchor="mm")
    _draw_text(image, (260, 105), "48 Maple Street, Leeds", 22, anchor="mm")
    _draw_text(image, (40, 170), "Date: 14/03/2025", 24)
    _draw_text(image, (40, 205), "Receipt No: 20481", 24)
    lines = {
        280: ("Sourdough loaf", "4.20"),
        320: ("Almond croissant", "3.10"),
        360: ("Flat white", "3.45"),
        440: ("Subtotal", "10.75"),
        480: ("Tax", "0.86"),
        520: ("Total", "11.61"),
        580: ("Cash", "20.00"),
        620: ("Change", "8.39"),
    }
    for y, (label, amount) in lines.items():
        _draw_text(image, (40, y), label, 26)
        _draw_text(image, (480, y), amount, 26, anchor="rm")
    for y in (242, 400):
        ImageDraw.Draw(image).line((40, y, 480, y), "gray", 2)
    answers = {
        "what is the total?": "11.61",
        "what is the date?": "14/03/2025",
        "what is the name of the shop?": "MAPLE STREET BAKERY",
        "what is the phone number?": "",
    }
    return TourImage("receipt.png", image, answers)


def _draw_form() -> TourImage:
    image = Image.new("RGB", (820, 520), "white")
    _draw_text(image, (410, 55), "MEMBERSHIP APPLICATION", 34, anchor="mm")
    values = {
        "Full name:": "Amara Okafor",
        "Date of birth:": "02/11/1988",
        "City:": "Bristol",
        "Member number:": "M-77310",
        "Occupation:": "Civil engineer",
    }
    for index, (label, value) in enumerate(values.items()):
        y = 145 + 72 * index
        _draw_text(image, (50, y), label, 26)
        ImageDraw.Draw(image).rectangle((290, y - 26, 770, y + 26), outline="gray")
        _draw_text(image, (305, y), value, 26, color="navy")
    answers = {
        "what is the full name?": "Amara Okafor",
        "what is the member number?": "M-77310",
        "what is the occupation?": "Civil engineer",
    }
    return TourImage("form.png", image, answers)


def _draw_sign() -> TourImage:
    image = Image.new("RGB", (720, 540), "#a9d1ee")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 450, 720, 540), "#6d8f55")
    draw.rectangle((348, 60, 372, 500), "#555555")
    draw.rounded_rectangle((110, 50, 610, 150), 14, "#17633a", "white", 4)
    _draw_text(image, (360, 100), "Harbor Road", 60, color="white", anchor="mm")
    draw.rounded_rectangle((265, 185, 455, 415), 14, "white", "black", 4)
    for y, text, size in ((228, "SPEED", 42), (276, "LIMIT", 42), (355, "35", 92)):
        _draw_text(image, (360, y), text, size, anchor="mm")
    answers = {"what is the speed limit?": "35", "what is the name of the road?": "Harbor Road"}
    return TourImage("sign.png", image, answers)


def _draw_text(
    image: Image.Image,
    position: tuple[int, int],
    text: str,
    font_size: int,
    color: str = "black",
    anchor: str = "lm",
) -> None:
    ImageDraw.Draw(image).text(position, text, color, ImageFont.load_default(font_size), anchor)
