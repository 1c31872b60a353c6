"""From one channel's messages to its packets: metadata, the samples' type, and what is unusable."""

from __future__ import annotations

from collections.abc import Iterator

from shmfast.recordings.contents import same_rate, same_unit
from shmfast.service import cpsens
from shmfast.service.cpsens import NANO, Description, Packet
from shmfast.service.metrics import Tally
from shmfast.service.outputs import ChannelOutput
from shmfast.service.sample_type import MOST_HELD, Held, TypeFinder
from shmfast.service.spool import Message

Packets = Iterator[tuple[int, Packet]]  # each with its message's id


def mismatch(sent: Description, expected: Description) -> str | None:
    """Why a channel with this metadata cannot go into the model."""
    if not same_rate(expected.rate, sent.rate):
        return f"is at {sent.rate:g} Hz, and the model is for {expected.rate:g} Hz"
    if not same_unit(sent.unit, expected.unit):
        return f"is in {sent.unit[:40]!r}, and the model has it in {expected.unit!r}"
    if sent.type and sent.type not in cpsens.TYPES:
        return f"sends {sent.type[:40]!r} samples, not float or double"
    return None


class ChannelInput:
    def __init__(
        self, name: str, expected: Description, output: ChannelOutput, tally: Tally
    ) -> None:
        """`expected` has the model's rate and unit, and the settings' type or none."""
        self._name, self._expected, self._output, self._tally = name, expected, output, tally
        self._finder = TypeFinder(expected.type or None)
        self.unit = expected.unit
        self.sent: Description | None = None  # its metadata, while that fits
        self._is_mismatched = False
        self._metadata = b""
        self._metadata_ids: list[int] = []  # of the messages that changed it
        self._received = tally.received.labels(name)
        self._last_packet = tally.last_packet.labels(name)
        self._clock_offset = tally.clock_offset.labels(name)

    @property
    def held_ids(self) -> list[int]:
        """Of the packets that wait for their type."""
        return [held.message_id for held in self._finder.held]

    def metadata_before(self, message_id: int) -> list[int]:
        """The id of the metadata that was in force at this message, if there was any."""
        while self._metadata_ids[1:] and self._metadata_ids[1] < message_id:
            del self._metadata_ids[0]
        return self._metadata_ids[:1]

    def take_data(self, message: Message) -> Packets:
        try:
            packet = cpsens.decode_header(message.payload)
        except ValueError as error:
            self._reject(message.payload, "malformed", f"has a malformed packet: {error}")
            return
        if message.arrival:
            self._last_packet.set(message.arrival)
        if self._is_mismatched:
            self._reject_mismatched(Held(message.id, packet, message.payload))
            return
        for message_id, decoded in self._read(
            self._finder.add(Held(message.id, packet, message.payload))
        ):
            if message.arrival and decoded.time and message_id == message.id:
                end = decoded.time / NANO + len(decoded.samples) / self._expected.rate
                self._clock_offset.set(end - message.arrival)
            yield message_id, decoded
        if len(self._finder.held) > MOST_HELD:
            problem = "sends no metadata, and its samples' type is not certain; give input.type"
            self._reject(self._finder.held.pop(0).payload, "unknown_type", problem)

    def take_metadata(self, message: Message) -> Packets:
        if not message.payload:  # it clears a retained one
            return
        try:
            sent = cpsens.decode_metadata(message.payload)
        except ValueError as error:
            self._tally.drop_messages(
                "malformed", f"{self._name!r} has malformed metadata: {error}"
            )
            return
        problem = mismatch(sent, self._expected)
        self._is_mismatched, self.sent = problem is not None, None if problem else sent
        if message.payload != self._metadata:
            self._metadata = message.payload
            self._metadata_ids.append(message.id)
            if not problem:
                self.unit = sent.unit or self._expected.unit
                self._output.describe(sent._replace(unit=self.unit))
        if problem:
            self._tally.warn(
                (self._name, "metadata"), f"channel {self._name!r} is left out: it {problem}"
            )
            for held in self._finder.declare(None):
                self._reject_mismatched(held)
        elif type_name := sent.type or self._expected.type:
            yield from self._read(self._finder.declare(type_name))

    def _read(self, ready: list[Held]) -> Packets:
        for message_id, raw, payload in ready:
            assert self._finder.type_name
            try:
                packet = raw.read(self._finder.type_name)
            except ValueError as error:
                self._reject(payload, "malformed", f"has a malformed packet: {error}")
                continue
            self._received.inc(len(packet.samples))
            yield message_id, packet

    def _reject_mismatched(self, held: Held) -> None:
        self._output.reject(held.payload)
        self._tally.dropped_samples.labels(self._name, "mismatched").inc(len(held.packet.body) // 4)

    def _reject(self, payload: bytes, reason: str, problem: str) -> None:
        self._output.reject(payload)
        self._tally.drop_messages(reason, f"channel {self._name!r} {problem}")
