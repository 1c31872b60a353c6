"""Repairs aligned rows, and publishes them in blocks of one size."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt

from shmfast.repairing.stream import Stream
from shmfast.service import cpsens
from shmfast.service.config import Output
from shmfast.service.cpsens import Packet, Singles
from shmfast.service.metrics import Tally
from shmfast.service.timeline import Rows

Publish = Callable[[str, bytes, bool], None]  # a topic, a payload, and whether to retain it


class BlockRepairer:
    def __init__(
        self,
        new_stream: Callable[[], Stream],
        names: Sequence[str],
        rate: float,
        output: Output,
        publish: Publish,
        tally: Tally,
    ) -> None:
        self._new_stream, self._stream = new_stream, new_stream()
        self._names, self._rate, self._output = names, rate, output
        self._publish, self._tally = publish, tally
        # Both start at the row `_counter`: all that has come in, and what is back from the stream.
        self._raw = self._repaired = np.empty((0, len(names)), np.float32)
        self._counter = self._time = 0

    def push(self, rows: Rows) -> None:
        """Rows follow one another until `finish`."""
        self._counter = rows.counter - len(self._raw)
        self._time = cpsens.time_after(rows.time, -len(self._raw), self._rate)
        self._raw = np.concatenate([self._raw, rows.data])
        self._collect(lambda: self._stream.push(rows.data).data)
        self._send(len(self._repaired) // self._output.block * self._output.block)

    def finish(self) -> None:
        if len(self._raw):
            self._collect(lambda: self._stream.finish().data)
            self._send(len(self._repaired))

    def _collect(self, step: Callable[[], npt.NDArray[np.floating]]) -> None:
        try:
            with np.errstate(over="ignore"):
                rows = step().astype(np.float32)
        except ValueError as error:
            # A broken sensor's values can overflow the model. What was measured still goes out.
            self._tally.failures.labels("repair").inc()
            self._tally.warn(("repair",), f"a stretch was left unrepaired: {error}")
            self._stream, rows = self._new_stream(), self._raw[len(self._repaired) :]
        self._repaired = np.concatenate([self._repaired, rows])

    def _send(self, count: int) -> None:
        if not count:
            return
        measured, known = np.isfinite(self._raw[:count]), np.isfinite(self._repaired[:count])
        data = np.where(known, self._repaired[:count], np.float32("nan"))
        filled = known & ~measured
        for state, marks in ("measured", measured), ("filled", filled), ("lost", ~known):
            for name, total in zip(self._names, marks.sum(axis=0).tolist(), strict=True):
                self._tally.samples.labels(name, state).inc(total)
        for first in range(0, count, self._output.block):
            block = slice(first, first + self._output.block)
            # A block with nothing in it is a gap in the counter, as it was in the input.
            if known[block].any():
                self._send_block("filled", first, filled[block].astype(np.float32))
                self._send_block("repaired", first, data[block])
        self._raw, self._repaired = self._raw[count:], self._repaired[count:]
        self._counter += count
        self._time = cpsens.time_after(self._time, count, self._rate)

    def _send_block(self, kind: str, first: int, block: Singles) -> None:
        time = cpsens.time_after(self._time, first, self._rate)
        for name, samples in zip(self._names, block.T, strict=True):
            payload = cpsens.encode_packet(Packet(self._counter + first, time, samples))
            self._publish(self._output.topic_of(name, f"{kind}/data"), payload, False)
