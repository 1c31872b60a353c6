"""Fast engines for TFGFormer, which fills lost samples, and HAT, which names a sensor's fault."""

from typing import TYPE_CHECKING, Any

from shmfast.api import compile, load, save
from shmfast.architecture import FAULTS
from shmfast.diagnosis import Verdict, diagnose, mark_faulty
from shmfast.engine import Engine
from shmfast.errors import BackendUnavailableError, ModelFileError, SelfCheckError, require
from shmfast.evaluation import evaluate
from shmfast.formats import read, write
from shmfast.linear import LinearModel, fit_linear
from shmfast.metadata import Scaling
from shmfast.preparation import prepare_for_hat
from shmfast.recording import Recording
from shmfast.repairing import Repaired, repair
from shmfast.streaming import Stream

if TYPE_CHECKING:
    from shmfast.reference.hat import HAT as HAT
    from shmfast.reference.tfgformer import TFGFormer as TFGFormer
    from shmfast.reference.tfgformer import time_frequency_loss as time_frequency_loss

__version__ = "0.2.0"

__all__ = [
    "FAULTS",
    "BackendUnavailableError",
    "Engine",
    "LinearModel",
    "ModelFileError",
    "Recording",
    "Repaired",
    "Scaling",
    "SelfCheckError",
    "Stream",
    "Verdict",
    "compile",
    "diagnose",
    "evaluate",
    "fit_linear",
    "load",
    "mark_faulty",
    "prepare_for_hat",
    "read",
    "repair",
    "save",
    "write",
]

# These need PyTorch, which is imported only when one of them is first used.
_NEED_TORCH = {"TFGFormer": "tfgformer", "time_frequency_loss": "tfgformer", "HAT": "hat"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module 'shmfast' has no attribute {name!r}")
    module = require(f"shmfast.reference.{_NEED_TORCH[name]}", f"shmfast.{name}", extra="torch")
    return getattr(module, name)
