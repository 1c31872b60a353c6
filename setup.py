"""Builds the native extension with CMake. The package's metadata is in pyproject.toml."""

import os
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext


class CMakeBuild(build_ext):
    def build_extensions(self) -> None:
        output = Path(self.get_ext_fullpath("shmfast.extensions._native")).resolve().parent
        options = {
            "SHMFAST_PYTHON": "ON",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": output,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
        }
        # Always as far from the sources, so that a compile cache knows them again.
        folder = f"build/temp.{sys.implementation.cache_tag}"
        # --fresh: each isolated build has its tools in another place.
        configure = ["cmake", "--fresh", "-G", "Ninja", "-S", ".", "-B", folder]
        subprocess.run(
            configure + [f"-D{key}={value}" for key, value in options.items()], check=True
        )
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))
        subprocess.run(["cmake", "--build", folder, "--parallel", jobs], check=True)


setup(
    packages=[*find_packages(include=["shmfast*"]), "shmfast.kernels"],
    package_dir={"shmfast": "shmfast", "shmfast.kernels": "kernels"},
    ext_modules=[
        Extension("shmfast.extensions._native", sources=[]),
        Extension("shmfast.extensions._cuda", sources=[], optional=True),  # needs nvcc
    ],
    cmdclass={"build_ext": CMakeBuild},
)
