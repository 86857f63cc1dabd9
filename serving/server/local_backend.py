"""Serve the newest version under a base path in this process, with dynamic batching."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from grpc import StatusCode
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec

from serving.bucketing import LARGE_REQUEST_THRESHOLD, bucket_by_size, can_share_batch, get_row_sizes
from serving.errors import ServingError
from serving.protocol.limits import MAX_BATCH_ROWS
from serving.protocol.padding import concatenate_padded
from serving.protocol.tensors import Arrays
from serving.saved_model.servable import Servable
from serving.server.backend import ModelVersion, format_not_found_message, validate_model_name
from serving.server.batcher import Batcher, BatchTask
from serving.server.metrics import Metrics
from serving.server.version_manager import VersionManager

MAX_QUEUED_LARGE_REQUESTS = 16


class LocalBackend:
    """A `Backend` that loads SavedModels. The model's name is the last component of `base_path`.

    Args:
        base_path: The absolute path of the directory of numbered versions.
        metrics: Receives the batch sizes, the queue length and the version number.
        queue_size: The maximum number of requests that wait for a batch.
        poll_seconds: The interval between checks for a new version.
    """

    def __init__(self, base_path: Path, metrics: Metrics, queue_size: int, poll_seconds: float) -> None:
        self.name = base_path.name
        self._version_manager = VersionManager(base_path, poll_seconds)
        # A large request takes seconds, so it has a separate queue and never blocks a small request.
        self._small_batcher = Batcher(queue_size, metrics.batch_rows.observe)
        self._large_batcher = Batcher(min(queue_size, MAX_QUEUED_LARGE_REQUESTS), metrics.batch_rows.observe)
        metrics.queued_requests.set_function(lambda: len(self._small_batcher) + len(self._large_batcher))
        metrics.model_version.set_function(lambda: self._version_manager.current.number)

    def close(self) -> None:
        """Finish the queued requests, and stop polling."""
        self._small_batcher.close()
        self._large_batcher.close()
        self._version_manager.close()

    def get_version(self, model_spec: ModelSpec) -> ModelVersion:
        """Return the current version, unless `model_spec` names another model or version."""
        version = self._version_manager.current
        validate_model_name(model_spec, self.name)
        if model_spec.version_label:
            raise ServingError(f"Unrecognized servable version label: {model_spec.version_label}")
        if model_spec.HasField("version") and model_spec.version.value != version.number:
            message = f"{format_not_found_message(model_spec)} Serving version {version.number}."
            raise ServingError(message, StatusCode.NOT_FOUND)
        servable = version.servable
        return ModelVersion(version.number, servable.signature_defs, partial(self._predict, servable))

    def get_model_status(self, model_spec: ModelSpec) -> GetModelStatusResponse:
        """Return the state of each version that matches `model_spec`, newest first."""
        statuses = self._version_manager.statuses if model_spec.name == self.name else {}
        is_pinned = model_spec.HasField("version")
        version_numbers = [
            number for number in statuses if not is_pinned or number == model_spec.version.value
        ]
        if not version_numbers:
            version_description = f"version {model_spec.version.value}" if is_pinned else "any versions"
            message = f"Could not find {version_description} of model {model_spec.name}"
            raise ServingError(message, StatusCode.NOT_FOUND)
        return GetModelStatusResponse(
            model_version_status=[statuses[number] for number in sorted(version_numbers, reverse=True)]
        )

    def _predict(self, servable: Servable, signature_name: str, inputs: Arrays, timeout: float) -> Arrays:
        """Run `inputs`, in several batches if its row sizes fail `can_share_batch`."""
        deadline = time.monotonic() + timeout
        sizes = get_row_sizes(inputs)

        def run_rows(row_inputs: Arrays, row_sizes: list[int]) -> Arrays:
            is_large = max(row_sizes) > LARGE_REQUEST_THRESHOLD
            batcher = self._large_batcher if is_large else self._small_batcher
            return batcher.run_task(BatchTask(servable, signature_name, row_inputs, row_sizes), deadline)

        if len(sizes) == 1 or can_share_batch(sizes):
            return run_rows(inputs, sizes)
        buckets = list(bucket_by_size(sizes, MAX_BATCH_ROWS))
        bucket_outputs = [
            run_rows({name: array[indices] for name, array in inputs.items()}, [sizes[i] for i in indices])
            for indices in buckets
        ]
        input_order = np.argsort(np.concatenate(buckets))
        return {
            name: concatenate_padded([outputs.pop(name) for outputs in bucket_outputs])[input_order]
            for name in list(bucket_outputs[0])
        }
