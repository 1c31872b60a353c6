"""The builds of the C++ core without Python. Tests share them, since each takes a while."""

import lzma
import os
import platform
import subprocess
from functools import cache

import pytest

from helpers import DATA, ROOT

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")

CORTEX_A72 = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu"]
CORTEX_A76 = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", "/usr/aarch64-linux-gnu"]
NEWEST_ARM = ["qemu-aarch64", "-cpu", "max", "-L", "/usr/aarch64-linux-gnu"]
CORE_2 = ["qemu-x86_64", "-cpu", "core2duo"]


def _sanitized(flags):
    return {
        "CMAKE_CXX_COMPILER": "clang++",
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_CXX_FLAGS": f"-O1 -DSHMFAST_SANITIZED {flags}",
    }


BUILDS = {
    "release": {},
    "address": _sanitized("-fsanitize=address,undefined -fno-sanitize-recover=all")
    | {"SHMFAST_EMULATE_AVX512": "ON", "SHMFAST_FUZZ": "ON"},
    "thread": _sanitized("-fsanitize=thread"),
    "arm64": {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_CXX_COMPILER": "aarch64-linux-gnu-g++",
        "CMAKE_CXX_FLAGS": "-march=armv8-a",
    },
}


def cmake(source, folder, target, **options):
    definitions = [f"-D{key}={value}" for key, value in options.items()]
    subprocess.run(["cmake", "-G", "Ninja", "-S", source, "-B", folder, *definitions], check=True)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))
    subprocess.run(["cmake", "--build", folder, "--target", target, "--parallel", jobs], check=True)
    return folder / target


@cache
def build(name, target="run_cases"):
    # No other build has these flags, so a compile cache would not help.
    options = {"SHMFAST_TESTS": "ON", "CMAKE_CXX_COMPILER_LAUNCHER": ""} | BUILDS[name]
    return cmake(ROOT, ROOT / "build" / "native" / name, target, **options)


def install(name, prefix):
    """Installs libshmfast, and returns the library's path."""
    folder = build(name, "shmfast").parent
    subprocess.run(["cmake", "--install", folder, "--strip", "--prefix", prefix], check=True)
    (library,) = prefix.rglob("libshmfast.so")
    return library


def stored_export(kind, version=1):
    """An export that an earlier release wrote. Its weights repeat, so that it compresses."""
    return lzma.decompress((DATA / f"{kind}_v{version}.shmfast.xz").read_bytes())
