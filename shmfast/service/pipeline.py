"""From the sensors' messages to the service's own, with no network, no disk and no clock."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from shmfast.service import cpsens
from shmfast.service.alignment import Aligner
from shmfast.service.config import Config
from shmfast.service.cpsens import Description, Packet
from shmfast.service.inputs import ChannelInput, mismatch
from shmfast.service.metrics import Tally
from shmfast.service.outputs import ChannelOutput, Publish
from shmfast.service.periods import PeriodDiagnoser
from shmfast.service.repairer import RowRepairer
from shmfast.service.series import Series, Timing
from shmfast.service.spool import Checkpoint, Cursor, Message
from shmfast.service.timeline import Rows, Span

_MOST_BUFFERED_SAMPLES = 1 << 28
# Samples that come this many times faster than real time are a backlog.
_BACKLOG_SPEED = 2


class Pipeline:
    def __init__(
        self,
        config: Config,
        publish: Publish,
        tally: Tally,
        pause: Callable[[], None] | None = None,
    ) -> None:
        """`pause` keeps the connection alive during a long wait."""
        self._tally, self._names = tally, list(config.channels)
        self._topics = list(config.channels.values())
        self._channel_of = {topic: n for n, topic in enumerate(self._topics)}
        self._repairer = repairer = RowRepairer(config, tally)
        self.rate, self.delay = repairer.rate, repairer.delay / repairer.rate
        self.expected = [Description(self.rate, u, config.input.type or "") for u in repairer.units]

        capacity = math.ceil(config.input.buffer * self.rate) + 4
        if capacity * len(self._names) > _MOST_BUFFERED_SAMPLES:
            most = _MOST_BUFFERED_SAMPLES // len(self._names) / self.rate
            raise ValueError(f"at this rate, input.buffer can be at most {most:.0f} seconds")
        by_time = config.input.align == "timestamp"
        self._limits = Timing(self.rate, config.input.wait, capacity, by_time, config.delay is None)
        self._aligner = Aligner(self._limits, _neighbours(self._topics), self._correct)
        self._inputs: list[ChannelInput] = []
        self._outputs: list[ChannelOutput] = []
        for name, expected in zip(self._names, self.expected, strict=True):
            self._outputs.append(ChannelOutput(config, name, expected, publish, tally))
            self._inputs.append(ChannelInput(name, expected, self._outputs[-1], tally))
        self._diagnoser = None
        if config.diagnosis.enabled:
            self._diagnoser = PeriodDiagnoser(config, repairer, self._inputs, publish, tally, pause)

        self._now = 0.0  # seconds in which a packet that was due had the chance to arrive
        self._longest_packet = self._last_id = 0
        self._resumed: dict[int, tuple[Cursor, Series | None]] = {}
        # The messages up to each id hold no sample beyond its row.
        self._marks: deque[tuple[int, int]] = deque()
        self._keep_from = 0

    @property
    def is_waiting(self) -> bool:
        """Whether time alone would make it publish something."""
        return self._aligner.is_waiting

    def resume(self, cursors: Mapping[str, Cursor]) -> None:
        """Carry on from a checkpoint. The messages that it kept must come next."""
        for channel, topic in enumerate(self._topics):
            if not (cursor := cursors.get(topic)):
                continue
            series = None
            if cursor.counter is not None:
                series = Series(
                    self._limits, cursor.counter, cursor.time, cpsens.TYPES[cursor.type]
                )
                series.bias, series.has_output = cursor.bias, True
                self._aligner.strays[channel] = [series]
            self._outputs[channel].series, self._resumed[channel] = series, (cursor, series)

    def check_can_follow(self, old: Pipeline) -> None:
        """Raises ValueError if it would leave out a channel that the old one takes."""
        for topic, name, expected in zip(self._topics, self._names, self.expected, strict=True):
            sent = old._inputs[old._channel_of[topic]].sent if topic in old._channel_of else None
            if problem := sent and mismatch(sent, expected):
                raise ValueError(f"channel {name!r} {problem}")

    def announce(self) -> None:
        for output in self._outputs:
            output.announce()

    def take(self, messages: Sequence[Message], seconds: float = 0) -> None:
        """Take what, if anything, has arrived in the last `seconds`, and publish what is final."""
        samples = sum(map(self._take, messages))
        # While a backlog pours in, a missing packet may be further down it.
        if samples <= _BACKLOG_SPEED * seconds * self.rate * len(self._names):
            self._now += seconds
        self._release()

    def finish(self, diagnose_rest: bool = False) -> None:
        """Publish all that it holds, without waiting for what is missing."""
        self._release(everything=True)
        self.end_period(diagnose_rest)

    def end_period(self, diagnose_rest: bool) -> None:
        if self._diagnoser:
            if diagnose_rest:
                self._diagnoser.end_period()
            self._diagnoser.publish(wait=True)

    def checkpoint(self, keep_context: bool = True) -> Checkpoint:
        """What a new pipeline needs, once the broker has all that this one has published.

        The context is the rows just before the cursors, on which the first fills will rest.
        """
        unsent = [self._first_unsent(channel) for channel in range(len(self._names))]
        current = [output.series for output in self._outputs if output.series]
        oldest = min((s.sent + s.shift for s in current), default=0) - self._repairer.context
        while self._marks and (self._marks[0][1] <= oldest or not keep_context):
            self._keep_from = self._marks.popleft()[0] + 1
        keep_from = min(self._keep_from if keep_context else self._last_id + 1, *unsent)
        cursors, keep_also = {}, []
        for channel, source in enumerate(self._inputs):
            keep_also += source.held_ids + source.metadata_before(keep_from)
            first = min([unsent[channel], *source.held_ids])
            cursors[self._topics[channel]] = _cursor(first, self._outputs[channel].series)
        return Checkpoint(cursors, keep_from, keep_also)

    def _first_unsent(self, channel: int) -> int:
        series = [*self._outputs[channel].unfinished, *self._aligner.series_of(channel)]
        return min((s.unsent[0].message_id for s in series if s.unsent), default=self._last_id + 1)

    def _take(self, message: Message) -> int:
        """Return how many samples it brought."""
        self._last_id = message.id
        stem, _, ending = message.topic.rpartition("/")
        channel = self._channel_of.get(stem)
        if channel is None:  # the broker remembers the subscriptions of earlier settings
            self._tally.drop_messages(
                "unknown_topic", f"{message.topic!r} is not a channel's topic"
            )
            return 0
        source, samples = self._inputs[channel], 0
        read = source.take_data if ending == "data" else source.take_metadata
        for message_id, packet in read(message):
            samples += len(packet.samples)
            self._longest_packet = max(self._longest_packet, len(packet.samples))
            if self._was_published(channel, message_id, packet):
                continue
            if repeats := self._aligner.add(channel, packet, message_id, self._now):
                self._tally.dropped_samples.labels(self._names[channel], "repeated").inc(repeats)
        return samples

    def _was_published(self, channel: int, message_id: int, packet: Packet) -> bool:
        """Before the service's last stop. Such a packet still serves the others' fills."""
        if channel not in self._resumed:
            return False
        cursor, series = self._resumed[channel]
        if message_id >= cursor.first_message + cursor.partly_sent:
            del self._resumed[channel]
        elif series:
            series.recall(packet)
        return message_id < cursor.first_message

    def _correct(self, channel: int, reason: str, packet: Packet) -> None:
        name = self._names[channel]
        self._tally.warn(
            (name, reason), f"{reason} samples of channel {name!r} go out as corrections"
        )
        self._outputs[channel].correct(reason, packet)

    def _release(self, everything: bool = False) -> None:
        for rows in self._aligner.release(self._now, everything):
            if isinstance(rows, Rows):
                if self._diagnoser:
                    self._diagnoser.push(rows)
                self._publish(rows.spans, self._repairer.push(rows.data))
                continue
            self._repairer.finish()
            self._publish(rows, True, ended=True)
            if not everything:
                self._tally.restarts.inc()
                self._tally.warn(
                    ("restart",), "most channels have restarted their counter or clock"
                )
                if self._diagnoser:
                    self._diagnoser.end_period()
        is_marked = self._marks and self._marks[-1][0] == self._last_id
        if (self._aligner.timeline or not self.is_waiting) and not is_marked:
            self._marks.append((self._last_id, self._aligner.frontier))
        if self._diagnoser:
            self._diagnoser.publish()
        self._report()

    def _publish(self, spans: list[list[Span]], repaired: bool, ended: bool = False) -> None:
        for column, output in enumerate(self._outputs):
            output.expect(spans[column])
            if repaired:
                output.advance(self._repairer, column, self._longest_packet, ended)

    def _report(self) -> None:
        if not (timeline := self._aligner.timeline):
            return
        end, reference = self._repairer.end, timeline.reference
        time = reference.time_of(round(end - reference.shift))
        self._tally.set_lag((timeline.frontier - end) / self.rate, time / cpsens.NANO)
        for name, channel in zip(self._names, timeline.series, strict=True):
            if channel and (clock := channel[0].clock):
                self._tally.clock_drift.labels(name).set(-clock.drift)


def _cursor(first_message: int, series: Series | None) -> Cursor:
    if not series:
        return Cursor(first_message)
    first = series.unsent[0] if series.unsent else None
    partly = bool(first and first.message_id == first_message and first.start < series.sent)
    counter, time = series.origin + series.sent, series.time_of(series.sent)
    return Cursor(
        first_message,
        counter,
        time,
        cpsens.type_name_of(series.dtype),
        series.bias_at(series.sent),
        partly,
    )


def _neighbours(topics: list[str]) -> list[list[int]]:
    """For each channel, all of them, by how much of its topic they share."""
    levels = [topic.split("/") for topic in topics]
    return [
        sorted(
            range(len(topics)), key=lambda n: [a != b for a, b in zip(own, levels[n], strict=False)]
        )
        for own in levels
    ]
