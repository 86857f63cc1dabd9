"""Sparse spatial graph networks for questions about the text in an image.

```python
import ssgn_tf

pipeline = ssgn_tf.load_pipeline()
prediction = pipeline(image="receipt.jpg", question="what is the total?")
```

Each public name is imported on first access, so `import ssgn_tf` does not load TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "SSGN",
    "AnswerMetrics",
    "Client",
    "Example",
    "GraphVQA",
    "InputError",
    "OperationError",
    "Prediction",
    "QuestionAnsweringPipeline",
    "Records",
    "Word",
    "extract_fields",
    "from_mapping",
    "load_config",
    "load_model",
    "load_pipeline",
    "read_examples",
    "write_records",
]

_EXPORTS_BY_MODULE = {
    "data_tfrecord.errors": ("InputError", "OperationError"),
    "data_tfrecord.example": ("Example",),
    "data_tfrecord.fields": ("from_mapping",),
    "data_tfrecord.readers": ("read_examples",),
    "data_tfrecord.records": ("Records", "write_records"),
    "serving.client": ("Client",),
    "ssgn_tf.config_files": ("load_config",),
    "ssgn_tf.extraction.job": ("extract_fields",),
    "ssgn_tf.pipeline": ("Prediction", "QuestionAnsweringPipeline", "Word", "load_pipeline"),
    "ssgn_tf.runs": ("load_model",),
    "ssgn_tf.tasks": ("SSGN", "GraphVQA"),
    "ssgn_tf.training.callbacks": ("AnswerMetrics",),
}

if TYPE_CHECKING:
    from data_tfrecord.errors import InputError, OperationError
    from data_tfrecord.example import Example
    from data_tfrecord.fields import from_mapping
    from data_tfrecord.readers import read_examples
    from data_tfrecord.records import Records, write_records
    from serving.client import Client
    from ssgn_tf.config_files import load_config
    from ssgn_tf.extraction.job import extract_fields
    from ssgn_tf.pipeline import Prediction, QuestionAnsweringPipeline, Word, load_pipeline
    from ssgn_tf.runs import load_model
    from ssgn_tf.tasks import SSGN, GraphVQA
    from ssgn_tf.training.callbacks import AnswerMetrics
else:
    # Hidden from type checkers, which would otherwise accept any attribute name.
    def __getattr__(name: str) -> Any:
        for module_name, names in _EXPORTS_BY_MODULE.items():
            if name in names:
                return getattr(import_module(module_name), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
