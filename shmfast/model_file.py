"""The model file: safetensors, with a version, a JSON description and a checksum.

docs/model-file.md specifies it.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import asdict
from typing import Any

import numpy.typing as npt
import safetensors
import safetensors.numpy

from shmfast.architecture import HATArchitecture, TFGFormerArchitecture
from shmfast.errors import ModelFileError
from shmfast.files import PathLike, replacing
from shmfast.metadata import Metadata, Scaling
from shmfast.model import Model
from shmfast.self_test import SelfTest
from shmfast.weights import Network, checked

FORMAT_VERSION = 1

_ARCHITECTURES = {"tfgformer": TFGFormerArchitecture, "hat": HATArchitecture}
_SELF_TEST = "self_test."

Tensors = dict[str, npt.NDArray[Any]]


def write_model(model: Model, path: PathLike) -> None:
    architecture = model.network.architecture
    description = json.dumps(
        {"kind": architecture.kind, "architecture": asdict(architecture)} | asdict(model.metadata)
    )
    tensors: Tensors = {_SELF_TEST + name: part for name, part in vars(model.self_test).items()}
    tensors |= model.network.weights
    header = {
        "format": "shmfast",
        "version": str(FORMAT_VERSION),
        "model": description,
        "crc32": _checksum(description, tensors),
    }
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors, header))


def read_model(path: PathLike) -> Model:
    with open(path, "rb"):  # for the operating system's own message
        pass
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            _check_format(header)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["crc32"] != _checksum(header["model"], tensors):
            raise ModelFileError("is damaged: its checksum does not match")
        return _model(json.loads(header["model"]), tensors)
    except safetensors.SafetensorError as error:
        problem = (
            f"is truncated, or is not a safetensors file ({error}); "
            "a PyTorch checkpoint must first be converted with shmfast.save"
        )
    except ModelFileError as error:
        problem = str(error)
    except (KeyError, TypeError, ValueError) as error:
        problem = f"is damaged: {error}"
    raise ModelFileError(f"{path} {problem}")


def _check_format(header: dict[str, str]) -> None:
    if header.get("format") != "shmfast":
        raise ModelFileError("is a safetensors file, but not one that shmfast.save wrote")
    if int(header["version"]) > FORMAT_VERSION:
        raise ModelFileError(
            f"has format version {header['version']}, and this shmfast reads up to "
            f"{FORMAT_VERSION}; upgrade shmfast"
        )


def _checksum(description: str, tensors: Tensors) -> str:
    crc = zlib.crc32(description.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].tobytes(), crc)
    return f"{crc:08x}"


def _model(description: dict[str, Any], tensors: Tensors) -> Model:
    architecture = _ARCHITECTURES[description["kind"]](**description["architecture"])
    self_test = SelfTest(*(tensors.pop(_SELF_TEST + n) for n in ("pattern", "indices", "expected")))
    metadata = Metadata.checked(
        getattr(architecture, "sensors", None),
        description["channels"],
        description["units"],
        description["rate"],
        description["scaling"] and Scaling(**description["scaling"]),
    )
    return Model(
        Network(architecture, checked(tensors, architecture.shapes())), self_test, metadata
    )
