"""The peers' networks in int8, made with their own tools.

Quantising a whole graph costs these networks far too much accuracy, so most recipes keep to the
layers that bear it. Each recipe is an entry of its own in the benchmark, with its error.
"""

from __future__ import annotations

import hashlib
import logging
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from benchmarks.peers import Job, openvino_model

# Patterns for the names of the layers that stay in floating point. The ends are small and touchy.
# The spectrum spans many decades. Attention in float32 becomes one fused kernel in OpenVINO.
ENDS = ".*/(stem|head|embedding|global_encoder|classifier|squeeze|excite|position)/.*"
BUT_CONVOLUTIONS = (ENDS, r".*/(spectral(_\d+)?|attention)/.*")
BUT_LINEAR = (*BUT_CONVOLUTIONS, r".*/Conv(_\d+)?(/.*)?")

CALIBRATION_INPUTS = 4


def products_saturate() -> bool:
    """Without VNNI, x86 adds two products in 16 bits, and both makers advise 7-bit weights."""
    return platform.machine() == "x86_64" and "vnni" not in Path("/proc/cpuinfo").read_text()


def calibration(job: Job) -> list[dict[str, npt.NDArray[Any]]]:
    """The timed input, shuffled. So its range is known exactly, which favours the peers."""
    rng = np.random.default_rng(0)
    return [
        {name: rng.permutation(x.ravel()).reshape(x.shape) for name, x in job.inputs.items()}
        for _ in range(CALIBRATION_INPUTS)
    ]


def _onnx_runtime_arguments(job: Job, kept: tuple[str, ...], out: Path) -> dict[str, Any]:
    import onnx
    from onnxruntime.quantization import quant_pre_process

    # Its optimiser would join each MatMul and Add into a Gemm, for which it has no fused int8 op.
    shaped = out.with_name("shaped.onnx")
    quant_pre_process(job.onnx, shaped, skip_optimization=True, skip_symbolic_shape=True)
    layers = [
        node.name
        for node in onnx.load(shaped).graph.node
        if node.op_type in ("MatMul", "Gemm", "Conv")
        and not any(re.fullmatch(pattern, node.name) for pattern in kept)
    ]
    return {
        "model_input": shaped,
        "model_output": out,
        # Dynamic quantisation first turns each Gemm into a MatMul, and renames it.
        "nodes_to_quantize": layers + [f"{name}_MatMul" for name in layers],
        "per_channel": True,
        "reduce_range": products_saturate(),
    }


def onnx_runtime_dynamic(job: Job, kept: tuple[str, ...], out: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(**_onnx_runtime_arguments(job, kept, out))


def onnx_runtime_static(job: Job, kept: tuple[str, ...], out: Path) -> None:
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    inputs = iter(calibration(job))

    class Reader(CalibrationDataReader):
        def get_next(self) -> Any:
            return next(inputs, None)

    quantize_static(
        **_onnx_runtime_arguments(job, kept, out),
        calibration_data_reader=Reader(),
        activation_type=QuantType.QUInt8,
        extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
    )


def openvino_dynamic(job: Job, kept: tuple[str, ...], out: Path) -> None:
    """Given int8 weights, OpenVINO quantises their inputs as it runs."""
    import nncf
    import openvino

    ignored = nncf.IgnoredScope(patterns=list(kept), validate=False)
    model = nncf.compress_weights(openvino_model(job), ignored_scope=ignored)
    openvino.save_model(model, out, compress_to_fp16=False)


def openvino_static(job: Job, kept: tuple[str, ...], out: Path) -> None:
    import nncf
    import openvino

    fix = nncf.OverflowFix.ENABLE if products_saturate() else nncf.OverflowFix.DISABLE
    model = nncf.quantize(
        openvino_model(job),
        nncf.Dataset(calibration(job)),
        subset_size=CALIBRATION_INPUTS,
        model_type=nncf.ModelType.TRANSFORMER,  # SmoothQuant, and no rounding of the residuals
        ignored_scope=nncf.IgnoredScope(patterns=list(kept), validate=False),
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=fix),
    )
    openvino.save_model(model, out, compress_to_fp16=False)


class Recipe(NamedTuple):
    runtime: str
    name: str
    quantise: Callable[[Job, tuple[str, ...], Path], None]
    kept: tuple[str, ...]


RECIPES = [
    Recipe("onnxruntime", "dynamic, linear layers", onnx_runtime_dynamic, BUT_LINEAR),
    Recipe("onnxruntime", "static, linear layers", onnx_runtime_static, BUT_LINEAR),
    Recipe("openvino", "dynamic, linear layers", openvino_dynamic, BUT_LINEAR),
    Recipe("openvino", "static, linear layers", openvino_static, BUT_LINEAR),
    Recipe("openvino", "static, also convolutions", openvino_static, BUT_CONVOLUTIONS),
    Recipe("openvino", "static, all but the ends", openvino_static, (ENDS,)),
]


def quantised_jobs(job: Job, cache: Path) -> Iterator[tuple[str, Job]]:
    """The job under each of its runtime's recipes. Files that are in the cache are not remade."""
    graph = job.onnx.read_bytes()
    for runtime, name, quantise, kept in RECIPES:
        if runtime != job.runtime or (kept == BUT_CONVOLUTIONS and "mask" not in job.inputs):
            continue  # HAT has no convolutions
        tools = [version(tool) for tool in (runtime, *["nncf"] * (runtime == "openvino"))]
        settings = [runtime, name, kept, tools, job.inputs["x"].shape, products_saturate()]
        folder = cache / hashlib.sha256(graph + repr(settings).encode()).hexdigest()[:16]
        file = "model.xml" if runtime == "openvino" else "model.onnx"
        if not folder.exists():
            print(f"quantising for {runtime}: {name}", file=sys.stderr)
            logging.disable(logging.WARNING)
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                quantise(job, kept, Path(scratch, file))
                Path(scratch).rename(folder)  # only whole files enter the cache
        yield name, replace(job, onnx=folder / file)
