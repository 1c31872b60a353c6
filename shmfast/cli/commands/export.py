"""Write a model as portable ONNX, as a TensorRT engine, or for the C library."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from shmfast.cli import options
from shmfast.engines.backends import PRECISIONS, check_weights
from shmfast.models.model import Model
from shmfast.models.model_file import read_any_model, read_model


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="FILE", help="a model file, or for TensorRT an ONNX export"
    )
    options.add_output(parser)
    parser.add_argument(
        "--format",
        required=True,
        choices=["onnx", "tensorrt", "native"],
        help="native is for the C library, and the only one for a linear model",
    )
    parser.add_argument("--precision", choices=PRECISIONS["tensorrt"], help="default: float32")
    engine = parser.add_argument_group("TensorRT")
    engine.add_argument("--target", metavar="sm_89", help="build with TensorRT-RTX, needing no GPU")
    engine.add_argument("--batch", type=int, help="the most items in one pass; more run in parts")
    engine.add_argument("--segments", type=int, help="HAT's longest input (default: 72, an hour)")


def run(args: Namespace) -> None:
    from shmfast.export import export_onnx, export_tensorrt
    from shmfast.export.native import export_native

    options.check_output(args.output, [args.model])
    for_engine = args.target, args.batch, args.segments
    if args.format != "tensorrt" and for_engine != (None, None, None):
        raise ValueError("--target, --batch and --segments are for TensorRT; others take any size")
    if args.format == "native":
        if args.precision not in (None, "float32"):
            raise ValueError(
                f"a native export holds float32, not {args.precision}; "
                "a program chooses its precision when it loads the file"
            )
        stored = read_any_model(args.model)
        if isinstance(stored, Model):
            check_weights(stored)
        export_native(stored, args.output)
        print(f"wrote {args.output}")
        return
    check_weights(model := read_model(args.model))
    if args.format == "onnx":
        export_onnx(model, args.output, args.precision)
        print(f"wrote {args.output}")
    else:
        platform = export_tensorrt(model, args.output, args.precision, *for_engine)
        print(f"wrote {args.output}, for {platform}")
