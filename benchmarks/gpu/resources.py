"""What a launch needs of a GPU, read from its compiled code. It works with no GPU at hand."""

from __future__ import annotations

import functools
import re
import subprocess
import tempfile
from typing import Any, NamedTuple

import torch
import triton
from shmfast.kernels.launch import Launch
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

_POINTERS = {
    torch.float32: "*fp32",
    torch.float16: "*fp16",
    torch.uint8: "*u8",
    torch.int32: "*i32",
}


class Card(NamedTuple):
    architecture: int
    multiprocessors: int
    shared: int  # bytes in each multiprocessor
    warps: int  # likewise

    @classmethod
    def current(cls) -> Card:
        gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
        return cls(
            10 * gpu.major + gpu.minor,
            gpu.multi_processor_count,
            gpu.shared_memory_per_multiprocessor,
            gpu.max_threads_per_multi_processor // 32,
        )


RTX_4090 = Card(89, 128, 100 * 1024, 48)


class Resources(NamedTuple):
    """Of one program."""

    warps: int
    registers: int  # of each thread
    shared: int
    spilled: int

    def resident(self, card: Card) -> int:
        """How many programs one multiprocessor holds at once."""
        # Each quarter of it has 16,384 registers, which a warp takes 256 at a time.
        by_registers = 4 * (64 // triton.cdiv(self.registers, 8)) // self.warps
        by_shared = card.shared // (self.shared + 1024)  # the driver keeps 1 KB for each program
        return min(by_registers, by_shared, card.warps // self.warps)


def source_of(launch: Launch, architecture: int) -> ASTSource:
    """Specialised as Triton does at a launch: on alignment, on None, and on the constants."""
    signature, constants, attributes = {}, launch.settings(architecture)[0], {}
    for n, (name, value) in enumerate(zip(launch.kernel.arg_names, launch.arguments, strict=False)):
        if value is None:
            constants[name] = None
        elif isinstance(value, int):
            assert name in launch.kernel.do_not_specialize
            signature[name] = "i32"
        else:
            assert value.storage_offset() * value.element_size() % 16 == 0
            signature[name], attributes[n,] = _POINTERS[value.dtype], [["tt.divisibility", 16]]
    signature = {name: signature.get(name, "constexpr") for name in launch.kernel.arg_names}
    return ASTSource(launch.kernel, signature, constexprs=constants, attrs=attributes)


def compile_for(launch: Launch, architecture: int) -> Any:
    """For a GPU such as 89, sm_89. Triton's interpreter must be off."""
    return triton.compile(
        source_of(launch, architecture),
        target=GPUTarget("cuda", architecture, 32),
        options=launch.settings(architecture)[1],
    )


def resources_of(kernel: Any) -> Resources:
    usage = _usage(kernel.asm["cubin"])
    return Resources(
        kernel.metadata.num_warps, usage["REG"], kernel.metadata.shared, usage["STACK"]
    )


@functools.cache
def _usage(cubin: bytes) -> dict[str, int]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        text = subprocess.check_output(command, text=True)
    return {name: int(value) for name, value in re.findall(r"(REG|STACK):(\d+)", text)}
