"""Triton kernels for the GPU, one op a file. There are none yet."""
