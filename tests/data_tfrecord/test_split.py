from data_tfrecord.fields import from_mapping
from data_tfrecord.split import SplitGroups


def test_duplicate_images_merge_their_whole_groups():
    groups = SplitGroups()
    rows = [
        ("a", "x", "same"),
        ("b", "y", "same"),
        ("c", "y", "other"),
        ("d", "z", "more"),
        ("e", "", "last"),
    ]
    for image_id, group_id, text in rows:
        ocr = [{"text": text, "box": [1, 1, 30, 10]}]
        groups.add(
            from_mapping({"image_id": image_id, "group_id": group_id, "width": 40, "height": 40, "ocr": ocr})
        )
    assert [groups.get_group_id(image_id) for image_id in "abcde"] == ["x", "x", "x", "z", "e"]
