"""The inference pipeline, which answers questions about an image or its words with any model.

Each name is imported on first access, so that `input_reader` can read an image before TensorFlow loads.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ssgn_tf.startup import defer_keras_import

__all__ = [
    "Prediction",
    "QuestionAnsweringPipeline",
    "Word",
    "load_pipeline",
]

_MODULES_BY_NAME = {
    "Prediction": "prediction",
    "QuestionAnsweringPipeline": "question_answering",
    "Word": "prediction",
    "load_pipeline": "loading",
}

if TYPE_CHECKING:
    from ssgn_tf.pipeline.loading import load_pipeline
    from ssgn_tf.pipeline.prediction import Prediction, Word
    from ssgn_tf.pipeline.question_answering import QuestionAnsweringPipeline
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with defer_keras_import():
            return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
