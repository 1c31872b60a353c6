"""The model file: safetensors, with a version, a JSON description and a checksum.

An exported TensorRT engine is the same file with the engine in place of the weights.
docs/model-file.md specifies both.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np
import numpy.typing as npt
import safetensors
import safetensors.numpy

from shmfast.errors import ModelFileError, require
from shmfast.files import PathLike, replacing
from shmfast.linear import LinearModel
from shmfast.model import Limits, Model, Platform, TensorRTPlan, described, described_metadata
from shmfast.self_test import SelfTest
from shmfast.weights import Network, checked

# A file carries the oldest version that can hold it, so that older releases open all that they can.
FORMAT_VERSION = 1
_LINEAR_VERSION = 2

_SELF_TEST = "self_test."
_TENSORRT = "tensorrt"
_LINEAR_TENSORS = ("whitening", "offsets", "scales")
_LINEAR_SIZES = ("sensors", "order", "spacing", "longest_gap")

Tensors = dict[str, npt.NDArray[Any]]


def write_model(model: Model | LinearModel, path: PathLike) -> None:
    if isinstance(model, LinearModel):
        description = {"kind": "linear", "architecture": linear_sizes(model)}
        tensors: Tensors = {name: getattr(model, name) for name in _LINEAR_TENSORS}
        description |= asdict(model.metadata)
        return _write(path, _LINEAR_VERSION, description, tensors, model.self_test())
    description, plan, tensors = model.description(), model.network, {}
    if isinstance(plan, TensorRTPlan):
        tensors[_TENSORRT] = np.frombuffer(plan.data, np.uint8)
        description[_TENSORRT] = {
            "precision": plan.precision,
            "platform": plan.platform._asdict(),
            "limits": plan.limits._asdict(),
        }
    else:
        tensors |= model.trainable().weights
    return _write(path, FORMAT_VERSION, description, tensors, model.self_test)


def linear_sizes(model: LinearModel) -> dict[str, int]:
    return {name: getattr(model, name) for name in _LINEAR_SIZES}


def _write(
    path: PathLike, version: int, description: dict[str, Any], tensors: Tensors, test: SelfTest
) -> None:
    tensors = tensors | {_SELF_TEST + name: part for name, part in vars(test).items()}
    text = json.dumps(description)
    header = {
        "format": "shmfast",
        "version": str(version),
        "model": text,
        "crc32": _checksum(text, tensors),
    }
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors, header))


def read_model(path: PathLike) -> Model:
    """Read a network, from a model file or either kind of export."""
    model = read_any_model(path)
    if isinstance(model, LinearModel):
        raise ModelFileError(
            f"{path} is a linear model, which only repairs, in Python; this needs a network"
        )
    return model


def read_any_model(path: PathLike) -> Model | LinearModel:
    with open(path, "rb") as file:
        start = file.read(9)
    try:
        if start.startswith(b"\x89SHMFAST"):
            raise ModelFileError(
                "is a native export, which only the C library loads; "
                "use the model file that it came from"
            )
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
    if version > _LINEAR_VERSION:
        raise ModelFileError(
            f"has format version {version}, and this shmfast reads up to {_LINEAR_VERSION}; "
            "upgrade shmfast"
        )


def _read_safetensors(path: PathLike) -> Model | LinearModel:
    with safetensors.safe_open(path, "numpy") as file:
        header = file.metadata() or {}
        if header.get("format") != "shmfast":
            raise ModelFileError("is a safetensors file, but not one that shmfast.save wrote")
        check_version(int(header["version"]))
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if header["crc32"] != _checksum(header["model"], tensors):
        raise ModelFileError("is damaged: its checksum does not match")

    description = json.loads(header["model"])
    self_test = SelfTest(*(tensors.pop(_SELF_TEST + n) for n in ("pattern", "indices", "expected")))
    if description["kind"] == "linear":
        sizes = description["architecture"]
        linear = LinearModel(
            **{name: tensors[name] for name in _LINEAR_TENSORS},
            spacing=sizes["spacing"],
            longest_gap=sizes["longest_gap"],
            metadata=described_metadata(description, len(tensors["offsets"])),
        )
        linear.check(self_test)
        return linear
    architecture, metadata = described(description)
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
