"""Fast engines for TFGFormer, which fills lost samples, and HAT, which names a sensor's fault."""

from contextlib import nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any

from shmfast.base.errors import (
    BackendUnavailableError,
    ModelFileError,
    ModelMismatchError,
    SelfCheckError,
    needs_extra,
)
from shmfast.base.version import __version__ as __version__

if TYPE_CHECKING:
    from shmfast.diagnosis import Verdict, diagnose, mark_faulty
    from shmfast.engines.api import compile, load, save
    from shmfast.engines.engine import Engine
    from shmfast.evaluation import evaluate
    from shmfast.jobs.reading import read
    from shmfast.models.linear import LinearModel, fit_linear
    from shmfast.models.metadata import Scaling
    from shmfast.networks.architecture import FAULTS
    from shmfast.networks.hat_preparation import prepare_for_hat
    from shmfast.networks.reference.hat import HAT as HAT
    from shmfast.networks.reference.tfgformer import TFGFormer as TFGFormer
    from shmfast.networks.reference.tfgformer import time_frequency_loss as time_frequency_loss
    from shmfast.recordings.formats import write
    from shmfast.recordings.recording import Recording
    from shmfast.repairing.stream import Stream
    from shmfast.repairing.whole_recording import Repaired, repair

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

# These are imported when they are first used, so that a program waits only for what it needs.
_NEED_TORCH = {
    "HAT": "networks.reference.hat",
    "TFGFormer": "networks.reference.tfgformer",
    "time_frequency_loss": "networks.reference.tfgformer",
}
_LATER = _NEED_TORCH | {
    "Engine": "engines.engine",
    "FAULTS": "networks.architecture",
    "LinearModel": "models.linear",
    "Recording": "recordings.recording",
    "Repaired": "repairing.repaired",
    "Scaling": "models.metadata",
    "Stream": "repairing.stream",
    "Verdict": "diagnosis",
    "compile": "engines.api",
    "diagnose": "diagnosis",
    "evaluate": "evaluation",
    "fit_linear": "models.linear",
    "load": "engines.api",
    "mark_faulty": "diagnosis",
    "prepare_for_hat": "networks.hat_preparation",
    "read": "jobs.reading",
    "repair": "repairing.whole_recording",
    "save": "engines.api",
    "write": "recordings.formats",
}


def __getattr__(name: str) -> Any:
    if name == "diagnosis":  # for shmfast.diagnosis.SHIPPED_HAT
        return import_module("shmfast.diagnosis")
    if name not in _LATER:
        raise AttributeError(f"module 'shmfast' has no attribute {name!r}")
    with needs_extra("torch", f"shmfast.{name}") if name in _NEED_TORCH else nullcontext():
        globals()[name] = getattr(import_module(f"shmfast.{_LATER[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(globals().keys() | _LATER.keys() - _NEED_TORCH.keys())
