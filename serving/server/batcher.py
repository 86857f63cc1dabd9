"""Dynamic batching: the requests that arrive while one batch runs form the next batch."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np
from grpc import StatusCode

from serving.bucketing import LARGE_REQUEST_THRESHOLD, can_share_batch
from serving.errors import ServingError
from serving.protocol.limits import MAX_BATCH_ROWS
from serving.protocol.padding import concatenate_padded
from serving.protocol.signatures import is_explain_signature
from serving.protocol.tensors import Arrays
from serving.saved_model.servable import Servable
from serving.server.heap import trim_heap

_MAX_BATCH_TIMEOUT = 0.01


@dataclass(eq=False)
class BatchTask:
    """The validated inputs of one request, and the size of each of their rows."""

    servable: Servable
    signature_name: str
    inputs: Arrays
    sizes: list[int]
    outputs: Future[Arrays] = field(default_factory=Future)


class Batcher:
    """A bounded queue of tasks, and one thread that runs them in batches.

    Args:
        capacity: The maximum number of queued tasks.
        record_batch_rows: Called with the row count of each batch.
    """

    def __init__(self, capacity: int, record_batch_rows: Callable[[int], None]) -> None:
        self._capacity = capacity
        self._record_batch_rows = record_batch_rows
        self._queue: list[BatchTask] = []
        self._condition = threading.Condition()
        self._is_closed = False
        self._thread = threading.Thread(target=self._process_queue, name="batcher", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return len(self._queue)

    def run_task(self, task: BatchTask, deadline: float) -> Arrays:
        """Queue `task`, and return its outputs.

        Args:
            task: The task.
            deadline: A value of `time.monotonic()`. A task that is still queued at that time never runs.

        Raises:
            ServingError: If the queue is full or closed, the deadline passes, or the graph fails.
        """
        with self._condition:
            if self._is_closed:
                raise ServingError("the server is shutting down", StatusCode.UNAVAILABLE)
            if len(self._queue) >= self._capacity:
                raise ServingError("the batch scheduling queue is full", StatusCode.UNAVAILABLE)
            self._queue.append(task)
            self._condition.notify()
        try:
            return task.outputs.result(deadline - time.monotonic())
        except TimeoutError:
            with self._condition:
                if task in self._queue:
                    self._queue.remove(task)
            raise ServingError("the deadline was exceeded", StatusCode.DEADLINE_EXCEEDED) from None

    def close(self) -> None:
        """Reject new tasks, and wait for the queued tasks to finish."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._thread.join()

    def _process_queue(self) -> None:
        while batch := self._dequeue_batch():
            self._process_batch(batch)
            del batch  # The idle thread must not keep a replaced version in memory.

    def _process_batch(self, batch: Sequence[BatchTask]) -> None:
        start_time = time.monotonic()
        results = self._run_batch(batch)
        if max(batch[0].sizes) > LARGE_REQUEST_THRESHOLD:
            trim_heap()
        batch_timeout = min((time.monotonic() - start_time) / 2, _MAX_BATCH_TIMEOUT)
        expected_task_count = min(len(batch) + len(self._queue), MAX_BATCH_ROWS)
        for task, result in zip(batch, results, strict=True):
            if isinstance(result, Exception):
                task.outputs.set_exception(result)
            else:
                task.outputs.set_result(result)
        # Wait up to `batch_timeout` for `expected_task_count` requests. Otherwise closed-loop clients split
        # into two alternating batches of half the size. With one client, its next request ends the wait.
        with self._condition:
            self._condition.wait_for(lambda: len(self._queue) >= expected_task_count, batch_timeout)

    def _dequeue_batch(self) -> list[BatchTask]:
        """Return the oldest task and those closest to it in size, or [] if the queue is closed and empty."""
        with self._condition:
            self._condition.wait_for(lambda: self._queue or self._is_closed)
            if not self._queue:
                return []
            oldest_task, *other_tasks = self._queue
            if is_explain_signature(oldest_task.signature_name):  # Its node limit depends on the row count.
                return [self._queue.pop(0)]
            compatible_tasks = [
                task
                for task in other_tasks
                if task.servable is oldest_task.servable and task.signature_name == oldest_task.signature_name
            ]
            batch, sizes = [oldest_task], oldest_task.sizes
            for task in sorted(compatible_tasks, key=lambda task: abs(max(task.sizes) - max(sizes))):
                merged_sizes = sizes + task.sizes
                if len(merged_sizes) > MAX_BATCH_ROWS or not can_share_batch(merged_sizes):
                    break
                batch.append(task)
                sizes = merged_sizes
            self._queue = [task for task in other_tasks if task not in batch]
            return batch

    def _run_batch(self, batch: Sequence[BatchTask]) -> Sequence[Arrays | Exception]:
        self._record_batch_rows(sum(len(task.sizes) for task in batch))
        try:
            return _run_merged_tasks(batch)
        except Exception as error:
            # Rerun the tasks separately, so that only the task that makes the graph fail gets the error.
            return [error] if len(batch) == 1 else [self._run_batch([task])[0] for task in batch]


def _run_merged_tasks(batch: Sequence[BatchTask]) -> list[Arrays]:
    first_task = batch[0]
    inputs = {name: concatenate_padded([task.inputs[name] for task in batch]) for name in first_task.inputs}
    outputs = first_task.servable.run_validated(first_task.signature_name, inputs)
    offsets = list(accumulate((len(task.sizes) for task in batch), initial=0))
    for name, array in outputs.items():
        if np.shape(array)[:1] != (offsets[-1],):
            message = f"Batched output tensor's 0th dimension is not the number of rows: {name}"
            raise ServingError(message, StatusCode.FAILED_PRECONDITION)
    return [{name: array[start:end] for name, array in outputs.items()} for start, end in pairwise(offsets)]
