"""Triton kernels, one op a file.

Each file holds a kernel and a function that describes its `Launch`. Two ops are public, for use in
other networks, each beside the plain PyTorch that defines it.
"""

from shmfast.kernels.attention import dilated_attention, dilated_attention_reference
from shmfast.kernels.spectral import spectral_gate, spectral_gate_reference

__all__ = [
    "dilated_attention",
    "dilated_attention_reference",
    "spectral_gate",
    "spectral_gate_reference",
]
