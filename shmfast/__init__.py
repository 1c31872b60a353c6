"""Fast engines for TFGFormer, which fills lost samples, and HAT, which names a sensor's fault."""

from typing import TYPE_CHECKING, Any

from shmfast.base.errors import (
    BackendUnavailableError,
    ModelFileError,
    ModelMismatchError,
    SelfCheckError,
    needs_extra,
)
from shmfast.base.version import __version__ as __version__
from shmfast.diagnosis import Verdict, diagnose, mark_faulty
from shmfast.engines.api import compile, load, save
from shmfast.engines.engine import Engine
from shmfast.evaluation import evaluate
from shmfast.jobs.reading import read
from shmfast.models.linear import LinearModel, fit_linear
from shmfast.models.metadata import Scaling
from shmfast.networks.architecture import FAULTS
from shmfast.networks.hat_preparation import prepare_for_hat
from shmfast.recordings.formats import write
from shmfast.recordings.recording import Recording
from shmfast.repairing.stream import Stream
from shmfast.repairing.whole_recording import Repaired, repair

if TYPE_CHECKING:
    from shmfast.networks.reference.hat import HAT as HAT
    from shmfast.networks.reference.tfgformer import TFGFormer as TFGFormer
    from shmfast.networks.reference.tfgformer import time_frequency_loss as time_frequency_loss

__all__ = [
    "FAULTS",
    "BackendUnavailableError",
    "Engine",
    "LinearModel",
    "ModelFileError",
    "ModelMismatchError",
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

# PyTorch is imported only when one of these is first used.
_NEED_TORCH = ("TFGFormer", "HAT", "time_frequency_loss")


def __getattr__(name: str) -> Any:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module 'shmfast' has no attribute {name!r}")
    with needs_extra("torch", f"shmfast.{name}"):
        from shmfast.networks.reference import hat, tfgformer
    return getattr(hat if name == "HAT" else tfgformer, name)
