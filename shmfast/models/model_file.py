"""The model file: safetensors, with a version, a JSON description and a checksum.

An exported TensorRT engine is the same file with the engine in place of the weights.
docs/model-file.md specifies both.
"""

from __future__ import annotations

import json
import zlib

import safetensors
import safetensors.numpy

from shmfast.base.errors import ModelFileError, needs_extra
from shmfast.base.files import PathLike, replacing
from shmfast.models.linear import LinearModel
from shmfast.models.model import Model, Tensors
from shmfast.models.self_test import SelfTest
from shmfast.models.versions import check_version

StoredModel = Model | LinearModel

_SELF_TEST = "self_test."


def write_model(model: StoredModel, path: PathLike) -> None:
    description = model.description()
    tensors = model.tensors() | {_SELF_TEST + n: part for n, part in vars(model.self_test).items()}
    text = json.dumps(description)
    header = {
        "format": "shmfast",
        "version": str(model.format_version),
        "model": text,
        "crc32": _checksum(text, tensors),
    }
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors, header))


def read_model(path: PathLike) -> Model:
    """Read a network, from a model file or either kind of export."""
    model = read_any_model(path)
    if not isinstance(model, Model):
        raise ModelFileError(f"{path} is a linear model, which only repairs; this needs a network")
    return model


def read_any_model(path: PathLike) -> StoredModel:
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
            with needs_extra("tensorrt", "an ONNX file"):
                from shmfast.models.onnx_file import read_onnx
            return read_onnx(path)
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


def _read_safetensors(path: PathLike) -> StoredModel:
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
    kind = LinearModel if description["kind"] == LinearModel.kind else Model
    return kind.from_stored(description, tensors, self_test)


def _checksum(description: str, tensors: Tensors) -> str:
    crc = zlib.crc32(description.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].tobytes(), crc)
    return f"{crc:08x}"
