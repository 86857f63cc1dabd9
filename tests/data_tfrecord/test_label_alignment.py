import pytest

from data_tfrecord.label_alignment import align_label


def split_parts(page):
    """A vertical bar separates two parts of one word."""
    return [(part, index > 0) for word in page.split() for index, part in enumerate(word.split("|"))]


@pytest.mark.parametrize(
    ("label", "page", "expected"),
    [
        ("12.50", "Total:|12.50 Cash 20.00", ("exact", "12.50")),
        ("corner shop", "CORNER SHOP 12", ("exact", "CORNER SHOP")),
        ("城东店", "欢|迎 城|东|店", ("exact", "城东店")),
        ("A1047", "No. Ａ１０４７", ("exact", "Ａ１０４７")),
        ("12 Mill Road Leeds", "12 Mill Road Date: today Leeds", ("exact", "12 Mill Road Leeds")),
        ("27, Mill Road, Leeds.", "Shop 27,MILL ROAD LEEDS Tel 5", ("inexact", "27,MILL ROAD LEEDS")),
        ("Harbour Cinema", "welcome HARBQUR CINEMA row 4", ("inexact", "HARBQUR CINEMA")),
        ("1250.00", "Total 1,250.00", ("inexact", "1,250.00")),
        ("12.5", "Tax 1.25 Total 12.50", ("inexact", "12.50")),
        ("90", "Tax 9.00 Total 90.00", ("inexact", "90.00")),
        ("12.50", "Total 12, 50", ("inexact", "12, 50")),
        ("14/03/2024", "Date 14.03.2024", ("inexact", "14.03.2024")),
        ("Smith & Co.", "SMITH & CO - LEEDS", ("inexact", "SMITH & CO")),
        ("Harbour Cinema", "Garden Centre", ("unaligned", "Garden Centre")),
        ("anything", "", ("unaligned", "")),
    ],
)
def test_label_aligns_to_expected_span(label, page, expected):
    assert align_label(label, split_parts(page))[:2] == expected


@pytest.mark.parametrize(
    ("label", "printed"),
    [
        ("12.50", "1250"),
        ("12.50", "125.0"),
        ("12.50", "112.50"),
        ("5.00", "-5.00"),
        ("-5.00", "5.00"),
        ("0.500", "500"),
        ("9.00", "9:00"),
        ("1.5", "1/5"),
        ("2100.00", "2 100.00"),
        ("14 Mar 2024", "14 May 2024"),
        ("3 March 2024", "3 items March 2023 April 2024"),
        ("60", "60.000"),
        ("14/03/2024", "14/03/2023"),
        ("12,345,678.90", "12,345,678.98"),
        ("Purchase order 1001", "Purchase order 1002"),
    ],
)
def test_number_never_aligns_to_another_number(label, printed):
    assert align_label(label, split_parts(f"Total {printed}")).status == "unaligned"
