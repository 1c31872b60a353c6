"""libshmfast through ctypes, and the signals that its tests repair."""

import ctypes
from ctypes import POINTER, byref, c_char, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

import numpy as np
import pytest

from helpers import DATA, EXAMPLES

ARGUMENT, FILE, FORMAT, VERSION, SELF_TEST, RESOURCES, MISMATCH = range(1, 8)
TRUTH = np.load(EXAMPLES / "palisaden_truth.npy").astype(np.float64)
SOURCES = {
    "palisaden": EXAMPLES / "palisaden.safetensors",
    "small": DATA / "tfgformer_v1.safetensors",
    "slow": DATA / "linear_slow_v3.safetensors",
    "hat": DATA / "hat_v1.safetensors",
}


class Info(ctypes.Structure):
    _fields_ = (
        ("kind", c_int),
        ("channels", c_size_t),
        ("window", c_size_t),
        ("rate", c_double),
        ("channel_names", POINTER(c_char_p)),
        ("units", POINTER(c_char_p)),
        ("instruction_set", c_char_p),
        ("threads", c_int),
        ("classes", c_size_t),
        ("class_names", POINTER(c_char_p)),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("max_gap", c_double),
        ("delay", c_double),
        ("keep_flat", c_int),
        ("lenient", c_int),
        ("draw", c_int),
        ("seed", c_uint64),
    )

    def __init__(self, **given):
        super().__init__(**{"size": ctypes.sizeof(self), "max_gap": -1, "delay": -1} | given)


class Distrusted(ctypes.Structure):
    _fields_ = (
        ("channel", c_size_t),
        ("start", c_uint64),
        ("stop", c_uint64),
        ("fault", c_char_p),
        ("reason", c_char * 256),
    )

    def as_in_python(self):
        text = self.fault.decode(), self.reason.decode()
        return self.start, self.stop, self.channel, *text


class Details(ctypes.Structure):
    _fields_ = (
        ("filled", c_void_p),
        ("sigma", c_void_p),
        ("distrusted", POINTER(Distrusted)),
        ("distrusted_capacity", c_size_t),
        ("distrusted_count", c_size_t),
    )


class Result(NamedTuple):
    data: np.ndarray
    filled: np.ndarray
    sigma: np.ndarray | None = None
    distrusted: list | None = None


class CError(Exception):
    pass


class Library:
    """Calls shmfast_NAME, and raises its code and message."""

    def __init__(self, path):
        self.c = ctypes.CDLL(path)
        self.c.shmfast_model_info.restype = POINTER(Info)
        self.c.shmfast_stream_delay.restype = c_size_t
        self.c.shmfast_stream_filled.restype = c_void_p
        for name in ("error_message", "version", "fault_name"):
            getattr(self.c, f"shmfast_{name}").restype = c_char_p

    def call(self, name, *arguments):
        kinds = {int: c_size_t, float: c_double, np.ndarray: lambda array: array.ctypes}
        converted = [kinds.get(type(value), lambda same: same)(value) for value in arguments]
        if status := getattr(self.c, f"shmfast_{name}")(*converted):
            raise CError(status, self.c.shmfast_error_message().decode())

    def load(self, contents, threads=1, precision=0):
        model, source = c_void_p(), (contents, len(contents), c_int(threads))
        if precision:
            self.call("load_memory_as", *source, c_int(precision), byref(model))
        else:
            self.call("load_memory", *source, byref(model))
        return model

    def reconstruct(self, model, signal):
        repaired = np.empty_like(signal)
        self.call("reconstruct", model, signal, *signal.shape, repaired)
        return repaired

    def repair(self, model, signal, sigma=False, **options):
        """In place, on a copy."""
        data, filled, found = signal.copy(), np.empty(signal.shape, bool), (Distrusted * 64)()
        errors = np.empty_like(signal) if sigma else None
        details = Details(filled.ctypes.data, errors.ctypes.data if sigma else None, found, 64)
        given = byref(Options(**options))
        self.call("repair", model, data, *data.shape, given, data, byref(details))
        return Result(data, filled, errors, found[: details.distrusted_count])


class Stream:
    """With no `options`, it comes from shmfast_stream_open."""

    def __init__(self, library, model, options=None):
        self.library, self.handle = library, c_void_p()
        self.channels = library.c.shmfast_model_info(model).contents.channels
        if options is None:
            library.call("stream_open", model, self.channels, byref(self.handle))
        else:
            given = byref(Options(**options))
            library.call("stream_open_with", model, self.channels, given, byref(self.handle))
        self.delay = library.c.shmfast_stream_delay(self.handle)

    def __del__(self):
        self.library.c.shmfast_stream_free(self.handle)

    def push(self, block, capacity=None):
        room = len(block) + self.delay if capacity is None else capacity
        return self._rows("stream_push", block, len(block), capacity=room)

    def finish(self, capacity=None):
        return self._rows("stream_finish", capacity=self.delay if capacity is None else capacity)

    def repair(self, blocks):
        parts = [*map(self.push, blocks), self.finish()]
        found, count = (Distrusted * 256)(), c_size_t()
        self.library.call("stream_distrusted", self.handle, found, 256, byref(count))
        data, filled = (np.concatenate([part[n] for part in parts]) for n in (0, 1))
        return Result(data, filled, None, found[: count.value])

    def _rows(self, name, *arguments, capacity):
        room, written = np.empty((capacity, self.channels)), c_size_t()
        self.library.call(name, self.handle, *arguments, room, capacity, byref(written))
        data = room[: written.value]
        marks = ctypes.string_at(self.library.c.shmfast_stream_filled(self.handle), data.size)
        return Result(data, np.frombuffer(marks, bool).reshape(data.shape))


def refused(status, message):
    return pytest.raises(CError, match=f"^\\({status}, .*{message}")


def damaged(length):
    """Scattered loss, and a channel in another unit that is dead at first and dies again."""
    data = TRUTH[:length] * [1, 1000, 1, 1, 1, 1] + [0, 0, 9.81, 0, 0, 0]
    data[np.random.default_rng(0).random(data.shape) < 0.1] = np.nan
    data[: length // 3, 1] = data[length * 2 // 3 :, 1] = -np.inf
    return data


def eventful():
    """Something for every stage: dropouts, a jump, a sensor that lies, and two blackouts."""
    data = TRUTH[:6000].copy()
    data[1000:, 2] += 100 * data[:, 2].std()
    data[2000:, 4] *= -1
    data[np.random.default_rng(0).random(data.shape) < 0.05] = np.nan
    data[300:340, 0], data[700:705, 1], data[1500:1900, 3] = 0, -9999, np.nan
    data[500:510] = data[4200:5400] = np.nan
    data[5000:5400, 5] = -9999
    return data


def slow_swing(length):
    """For the model with slow modes: long gaps, scattered loss and a blackout."""
    rng = np.random.default_rng(0)
    data = np.sin(2 * np.pi * 0.002 * np.arange(length))[:, None] * [1.4, -1.4]
    data += 0.05 * rng.standard_normal(data.shape)
    data[rng.random(data.shape) < 0.05] = np.nan
    data[length // 2 :][:600, 0] = data[length // 4 :][:100] = np.nan
    return data
