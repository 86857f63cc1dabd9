"""The task classes. Each combines a backbone with its preprocessor, vocabulary and loss."""

from typing import Any

from ssgn_tf.config import ModelConfig
from ssgn_tf.models.graph_vqa.task import GraphVQA
from ssgn_tf.models.ssgn.task import SSGN
from ssgn_tf.models.task import Task

__all__ = ["SSGN", "AnyTask", "GraphVQA", "Task", "get_task_class"]

AnyTask = Task[Any, Any]


def get_task_class(config: ModelConfig) -> type[AnyTask]:
    """Return the task class that `config` describes."""
    task_classes: tuple[type[AnyTask], ...] = (SSGN, GraphVQA)
    return next(task_class for task_class in task_classes if isinstance(config, task_class.CONFIG))
