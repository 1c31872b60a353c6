"""The GPU back end, on the Triton kernels."""
