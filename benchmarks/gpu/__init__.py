"""The stages of `python -m benchmarks.gpu_check`. Most are also programs of their own."""
