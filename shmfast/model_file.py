"""The model file: safetensors, with a version, a JSON description and a checksum.

An exported TensorRT engine is the same file with the engine in place of the weights.
docs/model-file.md specifies both.
"""

from __future__ import annotations

import json
import zlib
from typing import Any

import numpy as np
import numpy.typing as npt
import safetensors
import safetensors.numpy

from shmfast.errors import ModelFileError, require
from shmfast.files import PathLike, replacing
from shmfast.model import Limits, Model, Platform, TensorRTPlan, described
from shmfast.self_test import SelfTest
from shmfast.weights import Network, checked

FORMAT_VERSION = 1

_SELF_TEST = "self_test."
_TENSORRT = "tensorrt"

Tensors = dict[str, npt.NDArray[Any]]


def write_model(model: Model, path: PathLike) -> None:
    description, plan = model.description(), model.network
    tensors: Tensors = {_SELF_TEST + name: part for name, part in vars(model.self_test).items()}
    if isinstance(plan, TensorRTPlan):
        tensors[_TENSORRT] = np.frombuffer(plan.data, np.uint8)
        description[_TENSORRT] = {
            "precision": plan.precision,
            "platform": plan.platform._asdict(),
            "limits": plan.limits._asdict(),
        }
    else:
        tensors |= model.trainable().weights
    text = json.dumps(description)
    header = {
        "format": "shmfast",
        "version": str(FORMAT_VERSION),
        "model": text,
        "crc32": _checksum(text, tensors),
    }
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors, header))


def read_model(path: PathLike) -> Model:
    """Read a model file, or either kind of export."""
    with open(path, "rb") as file:
        start = file.read(9)
    try:
        # ONNX starts with its version's field, and safetensors has JSON after 8 bytes.
        if start[:1] == b"\x08" and start[8:] != b"{":
            return require("shmfast.onnx_file", "an ONNX file", extra="tensorrt").read_onnx(path)
        return _read_safetensors(path)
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


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"has format version {version}, and this shmfast reads up to {FORMAT_VERSION}; "
            "upgrade shmfast"
        )


def _read_safetensors(path: PathLike) -> Model:
    with safetensors.safe_open(path, "numpy") as file:
        header = file.metadata() or {}
        if header.get("format") != "shmfast":
            raise ModelFileError("is a safetensors file, but not one that shmfast.save wrote")
        check_version(int(header["version"]))
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if header["crc32"] != _checksum(header["model"], tensors):
        raise ModelFileError("is damaged: its checksum does not match")

    description = json.loads(header["model"])
    architecture, metadata = described(description)
    self_test = SelfTest(*(tensors.pop(_SELF_TEST + n) for n in ("pattern", "indices", "expected")))
    if built := description.get(_TENSORRT):
        platform, limits = Platform(**built["platform"]), Limits(**built["limits"])
        plan = TensorRTPlan(
            architecture, built["precision"], tensors[_TENSORRT].tobytes(), platform, limits
        )
        return Model(plan, self_test, metadata)
    return Model(
        Network(architecture, checked(tensors, architecture.shapes())), self_test, metadata
    )


def _checksum(description: str, tensors: Tensors) -> str:
    crc = zlib.crc32(description.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].tobytes(), crc)
    return f"{crc:08x}"
