"""The model metadata that the `describe` signature returns."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import pydantic

DESCRIBE_SIGNATURE = "describe"
MIN_CALIBRATION_COUNT = 50  # The confidence is unreliable if it was calibrated on fewer questions.


class ModelInfo(pydantic.BaseModel, frozen=True):
    """The properties of a model that its tensor signatures do not specify.

    The defaults describe an export that has no `describe` signature.

    Attributes:
        detect_objects: Whether the object detector should run on the model's images.
        fields: The names of the document fields that the model was trained on.
        metric: The metric that selected the checkpoint, and that `confidence` estimates.
        calibration_count: The number of questions that `confidence` was calibrated on, if known.
    """

    detect_objects: bool = True
    fields: tuple[str, ...] = ()
    metric: str = "accuracy"
    calibration_count: int | None = None


def fetch_model_info(
    signature_names: Collection[str], run_signature: Callable[[str, Mapping[str, Any]], Mapping[str, Any]]
) -> ModelInfo:
    """Call the `describe` signature of a model in process, an export or a server."""
    if DESCRIBE_SIGNATURE not in signature_names:
        return ModelInfo()
    # The signature takes one ignored string per row, because TF-Serving's batching needs an input.
    return ModelInfo.model_validate_json(run_signature(DESCRIBE_SIGNATURE, {"request": [b""]})["info"][0])
