"""The extension modules that are built from csrc/: `_native`, and with nvcc `_cuda`."""
