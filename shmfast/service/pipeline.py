"""From the sensors' messages to the service's own, with no network and no clock."""

from __future__ import annotations

import math
from functools import partial

from shmfast.engines.api import load
from shmfast.networks.architecture import HAT_RATE
from shmfast.recordings.recording import RATE_TOLERANCE, same_rate, same_unit
from shmfast.repairing.stream import Stream
from shmfast.service import cpsens
from shmfast.service.alignment import Aligner
from shmfast.service.blocks import BlockRepairer, Publish
from shmfast.service.config import Config
from shmfast.service.cpsens import Description
from shmfast.service.metrics import Tally, log
from shmfast.service.periods import PeriodDiagnoser
from shmfast.service.timeline import Limits, Rows

_MOST_BUFFERED_SAMPLES = 1 << 28


class Pipeline:
    def __init__(self, config: Config, publish: Publish, tally: Tally) -> None:
        self._config, self._publish, self._tally = config, publish, tally
        self._names = names = list(config.channels)
        self._channel_of = {topic: n for n, topic in enumerate(config.channels.values())}

        model = load(config.model, threads=config.threads)
        if not (rate := config.input.rate or model.rate):
            raise ValueError(f"{config.model} records no sample rate, so give input.rate")
        self._rate = rate
        new_stream = partial(Stream, model, names, rate, max_gap=config.max_gap)
        try:
            stream = new_stream()
        except ValueError as error:
            raise ValueError(str(error).replace("the recording", "the configuration")) from None
        self.delay = stream.delay / rate
        self._model_units = list(stream.units or [""] * len(names))
        self._units = list(self._model_units)
        self._mismatched: set[int] = set()

        capacity = math.ceil(config.input.buffer * rate) + 4
        if capacity * len(names) > _MOST_BUFFERED_SAMPLES:
            most = _MOST_BUFFERED_SAMPLES // len(names) / rate
            raise ValueError(f"at this rate, input.buffer can be at most {most:.0f} seconds")
        self._aligner = Aligner(
            Limits(len(names), rate, config.input.wait, capacity),
            lambda channel, reason, count: tally.drop_samples(names[channel], reason, count),
        )
        self._repairer = BlockRepairer(new_stream, names, rate, config.output, publish, tally)
        self._diagnoser = None
        if config.diagnosis.enabled and rate * (1 + RATE_TOLERANCE) < HAT_RATE:
            log.warning("there will be no diagnoses, which need at least %g Hz", HAT_RATE)
        elif config.diagnosis.enabled:
            self._diagnoser = PeriodDiagnoser(config, rate, publish, tally)
        self._started = False

    def announce(self) -> None:
        """Publish every channel's metadata, which a restarted broker may have forgotten."""
        for channel in range(len(self._names)):
            self._announce(channel)

    def take(self, topic: str, payload: bytes, now: float) -> None:
        stem, _, ending = topic.rpartition("/")
        channel = self._channel_of.get(stem)
        if channel is None:  # the broker remembers the subscriptions of an earlier configuration
            self._tally.drop_messages("unknown_topic", f"{topic!r} is not a channel's topic")
        elif ending == "data":
            self._take_data(channel, payload, now)
        elif payload:  # an empty message clears a retained one
            self._take_metadata(channel, payload)

    def idle(self, now: float) -> None:
        self._pass_on(self._aligner.poll(now))

    def finish(self, now: float) -> None:
        self._pass_on(self._aligner.finish(now))
        self._repairer.finish()
        if self._diagnoser:
            self._diagnoser.wait()

    def _take_data(self, channel: int, payload: bytes, now: float) -> None:
        name = self._names[channel]
        try:
            packet = cpsens.decode_packet(payload)
        except ValueError as error:
            self._tally.drop_messages("malformed", f"a packet of {name!r} is malformed: {error}")
            return
        self._tally.received.labels(name).inc(len(packet.samples))
        self._tally.last_packet.labels(name).set_to_current_time()
        if channel in self._mismatched:
            self._tally.drop_samples(name, "mismatched", len(packet.samples))
        elif len(packet.samples) > self._aligner.longest_packet:
            self._tally.drop_samples(name, "oversized", len(packet.samples))
        else:
            self._pass_on(self._aligner.add(channel, packet, now))

    def _take_metadata(self, channel: int, payload: bytes) -> None:
        name = self._names[channel]
        try:
            sent = cpsens.decode_metadata(payload)
        except ValueError as error:
            self._tally.drop_messages("malformed", f"{name!r} has malformed metadata: {error}")
            return
        if problem := self._mismatch(sent, self._model_units[channel]):
            self._mismatched.add(channel)
            self._tally.warn((name, "metadata"), f"channel {name!r} is left out: it {problem}")
            return
        self._mismatched.discard(channel)
        if sent.unit and sent.unit != self._units[channel]:
            self._units[channel] = sent.unit
            self._announce(channel)

    def _mismatch(self, sent: Description, unit: str) -> str | None:
        if not same_rate(self._rate, sent.rate):
            return f"is at {sent.rate:g} Hz, and the model is for {self._rate:g} Hz"
        if not same_unit(sent.unit, unit):
            return f"is in {sent.unit[:40]!r}, and the model has it in {unit!r}"
        if sent.type.lower() not in ("float", "float32"):
            return f"sends {sent.type[:40]!r} samples, not float32"
        return None

    def _announce(self, channel: int) -> None:
        output = self._config.output
        for kind, unit in ("repaired", self._units[channel]), ("filled", "1"):
            payload = cpsens.encode_metadata(Description(self._rate, unit), output.block, kind)
            self._publish(output.topic_of(self._names[channel], f"{kind}/metadata"), payload, True)

    def _pass_on(self, aligned: list[Rows]) -> None:
        for rows in aligned:
            if rows.restarted and self._started:
                self._tally.restarts.inc()
                self._tally.warn(("restart",), f"the sample counter restarted at {rows.counter}")
                self._repairer.finish()
                if self._diagnoser:
                    self._diagnoser.end_period()
            self._started = True
            self._repairer.push(rows)
            if self._diagnoser:
                self._diagnoser.push(rows)
