"""An exported ONNX file, whose metadata carries the model's description and self-test."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from shmfast.base.errors import ModelFileError
from shmfast.base.files import PathLike, replacing
from shmfast.models.model import Model, OnnxGraph, described_architecture
from shmfast.models.self_test import SelfTest
from shmfast.models.versions import check_version

_KEY = "shmfast"


def write_onnx(graph: onnx.ModelProto, model: Model, precision: str, path: PathLike) -> None:
    # JSON has no NaN, so a lost sample of the probe is null.
    self_test = {
        k: [v if v == v else None for v in a.tolist()] for k, a in vars(model.self_test).items()
    }
    record = {"version": model.format_version, "precision": precision, "self_test": self_test}
    onnx.helper.set_model_props(graph, {_KEY: json.dumps(model.description() | record)})
    with replacing(path) as temporary:
        temporary.write_bytes(graph.SerializeToString())


def read_onnx(path: PathLike) -> Model:
    data = Path(path).read_bytes()
    try:
        properties = {
            entry.key: entry.value for entry in onnx.load_from_string(data).metadata_props
        }
    except DecodeError:
        raise ModelFileError("is truncated, or is not an ONNX file") from None
    if _KEY not in properties:
        raise ModelFileError("is not a whole ONNX file that `shmfast export` wrote")
    record = json.loads(properties[_KEY])
    check_version(record["version"])
    graph = OnnxGraph(described_architecture(record), record["precision"], data)
    test = record["self_test"]
    self_test = SelfTest(
        np.array(test["pattern"], np.float32),
        np.array(test["indices"], np.int32),
        np.array(test["expected"], np.float32),
    )
    return Model.described(record, graph, self_test)
