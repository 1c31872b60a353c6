"""Publishes a channel under its own counter and clock: its measured samples, and the fills."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from shmfast.recordings.samples import Mask, Samples
from shmfast.service import cpsens
from shmfast.service.config import STEPS, Config
from shmfast.service.cpsens import Description, Packet
from shmfast.service.metrics import Tally
from shmfast.service.repairer import RowRepairer
from shmfast.service.series import Series
from shmfast.service.timeline import Span, margin_of

Publish = Callable[[str, bytes, bool], None]  # a topic, a payload, and whether to retain it

_SHORTEST_BLOCK, _LONGEST_BLOCK = 32, 65536


class ChannelOutput:
    def __init__(
        self, config: Config, name: str, description: Description, publish: Publish, tally: Tally
    ) -> None:
        self._config, self._name, self._publish = config, name, publish
        self._description = description
        self._announced: dict[str, str] = {}  # the samples' type, for each step that has metadata
        self._topics = {step: config.topic_of(name, f"{step}/data") for step in STEPS}
        self._counts = [tally.samples.labels(name, s) for s in ("measured", "filled", "lost")]
        self._corrected = lambda why: tally.corrected.labels(name, why)
        self.series: Series | None = None  # the one that is being published, or was last
        self._spans: deque[Span] = deque()
        # From the series' first unsent sample on: a fill for each, and which are dropouts.
        self._fills: Samples = np.empty(0)
        self._dropouts: Mask = np.empty(0, bool)

    @property
    def unfinished(self) -> set[Series]:
        return {span.series for span in self._spans} | ({self.series} if self.series else set())

    def describe(self, description: Description) -> None:
        """Take the sensor's metadata, and pass it on."""
        self._description = description
        if description.type:
            self._announced = dict.fromkeys(["repaired", *self._announced], description.type)
            self._announced["filled"] = "float"
        self.announce()

    def announce(self) -> None:
        """Publish the metadata again, for a broker that may have forgotten it."""
        for step, type_name in self._announced.items():
            self._send_metadata(step, type_name)

    def expect(self, spans: list[Span]) -> None:
        self._spans.extend(spans)

    def advance(self, repairer: RowRepairer, column: int, block: int, ended: bool = False) -> None:
        """Publish the blocks whose rows are repaired. `block` serves a channel that is silent."""
        while self._spans:
            series, stop, shift, last = self._spans[0]
            self.series, ready = series, series.sent + len(self._fills)
            repaired = math.inf if ended else repairer.end - round(shift) - margin_of(shift)
            if (known := int(min(stop, repaired))) > ready:
                fills, dropouts = repairer.read(column, ready, known, shift, series)
                self._fills = np.concatenate([self._fills, fills])
                self._dropouts = np.concatenate([self._dropouts, dropouts])
            if known < stop:
                break
            self._spans.popleft()
            if last:
                self._send(series, stop - series.sent, self._block(series, block))
                self._fills, self._dropouts = self._fills[:0], self._dropouts[:0]
        if self.series:
            block = self._block(self.series, block)
            self._send(self.series, len(self._fills) // block * block, block)

    def correct(self, reason: str, packet: Packet) -> None:
        """Publish measured samples that `repaired` has gone without."""
        self._corrected(reason).inc(len(packet.samples))
        self._send_packet("corrected", packet)

    def reject(self, payload: bytes) -> None:
        """Pass on, as it came, a message that cannot be used."""
        self._publish(self._topics["rejected"], payload, False)

    def _block(self, series: Series, silent: int) -> int:
        shortest = _SHORTEST_BLOCK if self._config.delay is None else 1
        own = min(max(series.longest_packet or silent, shortest), _LONGEST_BLOCK)
        return self._config.output.block or own

    def _send(self, series: Series, count: int, block: int) -> None:
        if count <= 0:
            return
        start = series.sent
        # Read only now, so that a packet which missed its rows still goes out in its place.
        samples = series.read(start, start + count)
        with np.errstate(over="ignore"):
            fills = self._fills[:count].astype(samples.dtype)
        filled = (np.isnan(samples) | self._dropouts[:count]) & np.isfinite(fills)
        np.copyto(samples, fills, where=filled)
        known, marks = ~np.isnan(samples), filled.astype(np.float32)
        known_count, filled_count = np.count_nonzero(known), np.count_nonzero(filled)
        totals = known_count - filled_count, filled_count, count - known_count
        for metric, total in zip(self._counts, totals, strict=True):
            if total:
                metric.inc(int(total))
        for first in range(0, count, block):
            part, counter = slice(first, first + block), series.origin + start + first
            # A block with nothing in it is a gap in the counter, as it was in the input.
            if known_count == count or known[part].any():
                time = series.time_of(start + first)
                self._send_packet("filled", Packet(counter, time, marks[part]))
                self._send_packet("repaired", Packet(counter, time, samples[part]))
        self._fills, self._dropouts = self._fills[count:], self._dropouts[count:]
        series.mark_sent(start + count)

    def _send_packet(self, step: str, packet: Packet) -> None:
        type_name = cpsens.type_name_of(packet.samples.dtype)
        if self._announced.get(step) != type_name:
            self._announced[step] = type_name
            self._send_metadata(step, type_name)
        self._publish(self._topics[step], cpsens.encode_packet(packet), False)

    def _send_metadata(self, step: str, type_name: str) -> None:
        unit = "1" if step == "filled" else self._description.unit
        payload = cpsens.encode_metadata(
            self._description._replace(unit=unit, type=type_name), step
        )
        self._publish(self._config.topic_of(self._name, f"{step}/metadata"), payload, True)
