import pytest
import tensorflow as tf
import tensorflow_text as text

from serving.saved_model.linked_ops import find_unsupported_ops


def run_with_xla(words):
    return tf.function(lambda lengths: lengths * 2, jit_compile=True, autograph=False)(
        tf.strings.length(words)
    )


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda words: text.case_fold_utf8(tf.strings.strip(words)), set()),
        (lambda words: tf.py_function(lambda x: x, [words], tf.string), {"EagerPyFunc"}),
        (lambda words: text.utf8_binarize(words), {"TFText>Utf8Binarize"}),
        (run_with_xla, {"_XlaMustCompile"}),
    ],
)
def test_ops_that_tf_serving_cannot_run_are_reported(tmp_path, function, expected):
    signature = tf.function(function, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    tf.saved_model.save(tf.Module(), str(tmp_path), signature)
    assert find_unsupported_ops(tmp_path) == expected
