"""Diagnoses each period of the raw rows, on a thread of its own so that repairs go on."""

from __future__ import annotations

import json
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from shmfast.diagnosis import diagnose, reason_to_refuse
from shmfast.diagnosis.verdicts import hat_engine
from shmfast.recordings.recording import Recording
from shmfast.service.blocks import Publish
from shmfast.service.config import Config
from shmfast.service.cpsens import time_after
from shmfast.service.metrics import Tally
from shmfast.service.timeline import Rows


class PeriodDiagnoser:
    def __init__(self, config: Config, rate: float, publish: Publish, tally: Tally) -> None:
        self._engine = hat_engine(config.diagnosis.model, threads=1)
        self._names: Sequence[str] = list(config.channels)
        self._rate, self._output, self._publish, self._tally = rate, config.output, publish, tally
        self._rows = np.empty((round(config.diagnosis.period * rate), len(self._names)), np.float32)
        self._count = self._counter = self._time = 0
        self._worker = ThreadPoolExecutor(1)
        self._running: Future[None] | None = None

    def push(self, rows: Rows) -> None:
        done = 0
        while done < len(rows.data):
            if self._count == 0:
                self._counter = rows.counter + done
                self._time = time_after(rows.time, done, self._rate)
            part = rows.data[done : done + len(self._rows) - self._count]
            self._rows[self._count : self._count + len(part)] = part
            self._count, done = self._count + len(part), done + len(part)
            if self._count == len(self._rows):
                self.end_period()

    def end_period(self) -> None:
        """Diagnose the rows so far, if they are enough."""
        count, self._count = self._count, 0
        if not count:
            return
        start = np.datetime64(self._time, "ns") if self._time else self._counter / self._rate
        recording = Recording(self._rows[:count].copy(), self._rate, self._names, start=start)
        if reason_to_refuse(recording) is None:
            self.wait()
            self._running = self._worker.submit(self._diagnose, recording, self._counter)

    def wait(self) -> None:
        if self._running:
            self._running.result()

    def _diagnose(self, recording: Recording, counter: int) -> None:
        try:
            verdicts = diagnose(recording, self._engine)
        except ValueError as error:
            self._tally.failures.labels("diagnosis").inc()
            self._tally.warn(("diagnosis",), f"a period was left undiagnosed: {error}")
            return
        for verdict in verdicts:
            rows = [counter + verdict.rows.start, counter + verdict.rows.stop]
            payload = json.dumps(verdict.as_json() | {"rows": rows}).encode()
            self._publish(self._output.topic_of(verdict.channel, "diagnosis"), payload, True)
            self._tally.diagnoses.labels(verdict.channel, verdict.label).inc()
