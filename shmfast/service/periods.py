"""Diagnoses each period of the unrepaired rows, on a thread of its own so that repairs go on."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from shmfast.diagnosis import SHIPPED_HAT, diagnose
from shmfast.diagnosis.hours import SHORTEST
from shmfast.diagnosis.verdicts import hat_engine
from shmfast.engines.api import load_network
from shmfast.recordings.recording import Recording
from shmfast.service.config import Config
from shmfast.service.cpsens import time_after
from shmfast.service.inputs import ChannelInput
from shmfast.service.metrics import Tally
from shmfast.service.outputs import Publish
from shmfast.service.repairer import RowRepairer
from shmfast.service.timeline import Rows


class PeriodDiagnoser:
    def __init__(
        self,
        config: Config,
        repairer: RowRepairer,
        inputs: Sequence[ChannelInput],
        publish: Publish,
        tally: Tally,
        pause: Callable[[], None] | None,
    ) -> None:
        """`pause` is called again and again while a diagnosis is waited for."""
        self._pause = pause
        hat, precision = config.diagnosis.model or SHIPPED_HAT, config.diagnosis.precision
        self._engine = hat_engine(load_network(hat, precision=precision, threads=1))
        self._config, self._publish, self._tally = config, publish, tally
        self._rate, self._reference, self._inputs = repairer.rate, repairer.model, inputs
        self._shape = max(round(config.diagnosis.period * self._rate), 1), len(inputs)
        self._rows = np.empty(self._shape, np.float32)
        self._count = self._time = 0
        self._counters: list[int] = []  # each channel's, at the period's first row
        self._worker = ThreadPoolExecutor(1)
        self._running: Future[list[dict[str, Any]]] | None = None

    def push(self, rows: Rows) -> None:
        done = 0
        while done < len(rows.data):
            if self._count == 0:
                self._counters = [spans[0].counter_at(rows.start + done) for spans in rows.spans]
                self._time = time_after(rows.time, done, self._rate)
            part = rows.data[done : done + len(self._rows) - self._count]
            with np.errstate(over="ignore"):
                self._rows[self._count : self._count + len(part)] = part
            self._count, done = self._count + len(part), done + len(part)
            if self._count > len(self._rows) // 32:
                self.publish(wait=True)  # so that a backlog does not put two periods in memory
            if self._count == len(self._rows):
                self.end_period()

    def end_period(self) -> None:
        """Diagnose the rows so far, if they are enough."""
        count, self._count = self._count, 0
        if count < max(round(SHORTEST * self._rate), 1):
            return
        self.publish(wait=True)
        start = np.datetime64(self._time, "ns") if self._time else self._counters[0] / self._rate
        names, units = list(self._config.channels), [source.unit for source in self._inputs]
        recording = Recording(self._rows[:count], self._rate, names, units, start=start)
        self._rows = np.empty(self._shape, np.float32)
        counters = dict(zip(names, self._counters, strict=True))
        self._running = self._worker.submit(self._diagnose, recording, counters)

    def publish(self, wait: bool = False) -> None:
        """The verdicts on the last period, once they are ready."""
        if not (self._running and (wait or self._running.done())):
            return
        running, self._running = self._running, None
        while self._pause and not running.done():
            self._pause()
        try:
            verdicts = running.result()
        except ValueError as error:
            self._tally.failures.labels("diagnosis").inc()
            self._tally.warn(("diagnosis",), f"a period was left undiagnosed: {error}")
            return
        for verdict in verdicts:
            topic = self._config.topic_of(verdict["channel"], "diagnosis")
            self._publish(topic, json.dumps(verdict).encode(), True)
            self._tally.diagnoses.labels(verdict["channel"], verdict["label"]).inc()

    def _diagnose(self, recording: Recording, counters: dict[str, int]) -> list[dict[str, Any]]:
        keep_flat = self._config.keep_flat
        _return_free_memory()
        verdicts = diagnose(recording, self._engine, reference=self._reference, keep_flat=keep_flat)
        _return_free_memory()
        return [
            v.as_json()
            | {"rows": [counters[v.channel] + row for row in (v.rows.start, v.rows.stop)]}
            for v in verdicts
        ]


def _return_free_memory() -> None:
    """glibc keeps what each thread has freed, so the peaks of repair and diagnosis would add up."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
