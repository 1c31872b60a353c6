"""Benchmarks of shmfast beside other runtimes. They are not installed with the package."""
