import os
import pickle
from functools import partial

import numpy as np
import pytest

from data_tfrecord.errors import InputError, SetupError
from data_tfrecord.readers.mmf import fc7, pickles, vocabulary_file
from tests.data_tfrecord import files
from tests.data_tfrecord.files import (
    get_error_message,
    make_feature_rows,
    make_imdb_entries,
    read_all,
    write_imdb,
    write_npy,
)


class MkdirPayload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def make_image_entries(count):
    entries = []
    for index in range(count):
        paths = {"image_path": f"train/i{index}.jpg", "feature_path": f"i{index}.npy"}
        entries.append(make_imdb_entries(image_id=f"i{index}", question_id=index, **paths)[0])
    return entries


@pytest.mark.parametrize("file_type", ["imdb", "info", "lmdb", "fc7"])
def test_pickle_with_disallowed_callable_raises_error_without_running_it(tmp_path, file_type):
    payload = {"features": MkdirPayload(tmp_path / "ran")}
    imdb = write_imdb(tmp_path / "imdb.npy", [payload] if file_type == "imdb" else make_imdb_entries())
    if file_type == "lmdb":
        files.write_lmdb(tmp_path / "store", {"img1": payload})
    else:
        write_npy(tmp_path / "store" / "img1.npy", make_feature_rows(2))
        write_npy(tmp_path / "store" / "img1_info.npy", payload)
    (tmp_path / "fc7_w.pkl").write_bytes(pickle.dumps(payload))
    read_imdb = partial(read_all, imdb, object_features=tmp_path / "store")
    read_file = partial(fc7.read_fc7_weights, tmp_path) if file_type == "fc7" else read_imdb
    with pytest.raises(InputError, match=r"disallowed global \w+\.mkdir"):
        read_file()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("function", [eval, getattr, np.load, np.memmap, np.fromfile])
def test_builtin_and_numpy_functions_are_disallowed(function):
    with pytest.raises(InputError, match="disallowed global"):
        pickles.load_bytes(pickle.dumps(function))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_scalars_round_trip(protocol):
    value = {
        "rows": make_feature_rows(3),
        "transposed": make_feature_rows(3).T,
        "big-endian": np.arange(3, dtype=">i4"),
        "none": np.zeros((0, 8), np.float32),
        "texts": np.array(["é", "ab"]),
        "mixed": np.array(["a", 1], object),
        "id": np.int64(7),
        "word": np.str_("é"),
    }
    loaded = pickles.load_bytes(pickle.dumps(value, protocol))
    for key, expected in value.items():
        np.testing.assert_array_equal(loaded[key], expected)


def test_truncated_file_error_includes_path(tmp_path):
    imdb = write_imdb(tmp_path / "imdb.npy", make_imdb_entries())
    rows = write_npy(tmp_path / "directory" / "img1.npy", make_feature_rows(2))
    database = (
        files.write_lmdb(tmp_path / "lmdb", {"img1": {"features": make_feature_rows(2000)}}) / "data.mdb"
    )
    for path, store in ((rows, rows.parent), (database, database.parent), (imdb, None)):
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
        assert f"{path}: " in get_error_message(imdb, object_features=store)


def test_feature_row_count_mismatch_error_includes_example(tmp_path):
    for number in range(8):
        write_npy(tmp_path / "ocr" / f"i{number}.npy", make_feature_rows(5 if number == 6 else 3))
    imdb = write_imdb(tmp_path / "imdb.npy", make_image_entries(8))
    message = get_error_message(imdb, ocr_features=tmp_path / "ocr")
    assert message == f"{imdb}: entry 7 (image i6): 3 OCR tokens, but 5 feature rows"


def test_features_of_another_ocr_system_raise_setup_error(tmp_path):
    for number in range(8):
        write_npy(tmp_path / "ocr" / f"i{number}.npy", make_feature_rows(3 + number))
    with pytest.raises(SetupError, match="another OCR system"):
        read_all(write_imdb(tmp_path / "imdb.npy", make_image_entries(8)), ocr_features=tmp_path / "ocr")


def test_tap_features_without_info_file_raise_input_error(tmp_path):
    for number in range(2):
        write_npy(tmp_path / "ocr" / f"i{number}.npy", make_feature_rows(3))
    write_npy(tmp_path / "ocr" / "i1_info.npy", {"ocr_tokens": list("xyz"), "ocr_boxes": np.ones((3, 4))})
    message = get_error_message(
        write_imdb(tmp_path / "imdb.npy", make_image_entries(2)), ocr_features=tmp_path / "ocr"
    )
    assert "(image i0): its OCR features have no _info.npy" in message


def test_sa_m4c_features_require_google_tokens(tmp_path):
    stored = {"features": make_feature_rows(3), "boxes": np.ones((3, 4)), "image_w": 640, "image_h": 480}
    store = files.write_lmdb(tmp_path / "ocr", {"img1": stored})
    assert "google_ocr_tokens_filtered" in get_error_message(
        write_imdb(tmp_path / "a.npy", make_imdb_entries()), ocr_features=store
    )


def test_same_image_name_in_different_collections_has_different_features(tmp_path):
    directories = ["VisualGenome/1", "VisualGenome/2"]
    stored = {
        f"train/{name}/5": {"features": make_feature_rows(2, seed)} for seed, name in enumerate(directories)
    }
    entries = [
        make_imdb_entries(image_path=f"{name}/5.jpg", feature_path=f"{name}/5.npy", question_id=number)[0]
        for number, name in enumerate([*directories, directories[0]])
    ]
    store = files.write_lmdb(tmp_path / "objects", stored)
    examples = read_all(write_imdb(tmp_path / "a.npy", entries), object_features=store, feature_source="x152")
    assert [(example.question_id, example.feature_source) for example in examples] == [
        (0, "x152"),
        (2, "x152"),
        (1, "x152"),
    ]
    for example, seed in zip(examples, (0, 0, 1), strict=True):
        np.testing.assert_array_equal(example.features["object_appearance"], make_feature_rows(2, seed))


def test_all_keys_of_a_large_database_are_indexed(tmp_path):
    stored = {f"train/i{number}": {"features": make_feature_rows(2, number)} for number in range(300)}
    store = files.write_lmdb(tmp_path / "objects", stored)
    examples = read_all(write_imdb(tmp_path / "a.npy", make_image_entries(300)), object_features=store)
    features = [example.features["object_appearance"] for example in examples]
    np.testing.assert_array_equal(features, [value["features"] for value in stored.values()])


def test_image_without_text_has_no_feature_rows(tmp_path):
    write_npy(tmp_path / "ocr" / "img1.npy", np.zeros((0, 8), np.float32))
    entries = make_imdb_entries(ocr_tokens=[], ocr_normalized_boxes=np.zeros(0))
    assert not read_all(write_imdb(tmp_path / "a.npy", entries), ocr_features=tmp_path / "ocr")[0].ocr


def test_fc7_kernel_is_transposed(tmp_path):
    (tmp_path / "fc7_w.pkl").write_bytes(pickle.dumps(np.array([[1, 2, 3], [4, 5, 6]], np.float32), 2))
    (tmp_path / "fc7_b.pkl").write_bytes(pickle.dumps(np.array([10, 20], np.float32), 2))
    kernel, bias = fc7.read_fc7_weights(tmp_path)
    assert (np.array([1, 0, 1]) @ kernel + bias).tolist() == [14, 30]


def test_sample_feature_files_match_numpy_load(shared_data, tmp_path):
    directory = shared_data / "formats" / "mmf"
    for store_name, name in (("objects", "features_pickled.npy"), ("ocr", "features_plain.npy")):
        (tmp_path / store_name).mkdir()
        (tmp_path / store_name / "img1.npy").symlink_to(directory / name)
    words = {"ocr_tokens": ["w"] * 34, "ocr_normalized_boxes": np.zeros((34, 4))}
    imdb = write_imdb(tmp_path / "a.npy", make_imdb_entries(image_width=482, image_height=640, **words))
    example = read_all(imdb, object_features=tmp_path / "objects", ocr_features=tmp_path / "ocr")[0]
    expected = np.load(directory / "features_pickled.npy", allow_pickle=True).item()
    np.testing.assert_array_equal(example.features["object_appearance"], expected["features"])
    np.testing.assert_allclose(example.objects.boxes, expected["bbox"], atol=0.006)
    np.testing.assert_array_equal(
        example.features["ocr_appearance"], np.load(directory / "features_plain.npy")
    )


@pytest.mark.parametrize(
    ("name", "first_word"),
    [("fixed_answer_vocab_stvqa_5k.txt", "stop"), ("vocab_without_special_tokens.txt", "yes")],
)
def test_sample_vocabularies_exclude_special_tokens(shared_data, name, first_word):
    words = vocabulary_file.read_vocabulary(shared_data / "formats" / "mmf" / name)
    assert (len(words), words[0]) == (4996, first_word)
