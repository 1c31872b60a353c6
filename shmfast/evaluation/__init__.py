"""Scores repairs on hidden samples, and HAT on known faults."""

from shmfast.evaluation.metrics import Evaluation
from shmfast.evaluation.repair_scores import evaluate, validation_error

__all__ = ["Evaluation", "evaluate", "validation_error"]
