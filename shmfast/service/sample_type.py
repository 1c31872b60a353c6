"""Holds a channel's packets until it is certain whether their samples are floats or doubles."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shmfast.service.cpsens import RawPacket

MOST_HELD = 1000
# Packets of doubles, every second one of which is lost, have the counters of floats. So floats that
# look like doubles need this many pairs of packets.
_PAIRS_FOR_ODD_FLOATS = 8


class Held(NamedTuple):
    message_id: int
    packet: RawPacket
    payload: bytes


class TypeFinder:
    def __init__(self, type_name: str | None) -> None:
        self.type_name = type_name
        self.held: list[Held] = []
        self._next_counter = -1
        self._float_pairs = 0

    def declare(self, type_name: str | None) -> list[Held]:
        """Take the type, and return the packets that waited for it."""
        self.type_name, self._float_pairs = type_name, 0
        held, self.held = self.held, []
        return held

    def add(self, new: Held) -> list[Held]:
        """Return the packets that can now be read as `type_name`."""
        packet, follows = new.packet, new.packet.counter == self._next_counter
        self._next_counter = packet.counter + len(packet.body) // 4
        # A sensor that starts again may send doubles before it says so.
        if self.type_name == "float" and not follows and _looks_like_doubles(packet):
            self.type_name = None
        if self.type_name:
            return [new]
        found = self._evident_type(packet)
        self.held.append(new)
        return self.declare(found) if found else []

    def _evident_type(self, packet: RawPacket) -> str | None:
        """Two packets that follow each other show how many samples the first one has."""
        if len(packet.body) % 8 or _must_be_floats(packet):
            return "float"
        for _, other, _ in self.held:
            first, second = sorted([other, packet])
            samples = second.counter - first.counter
            if len(first.body) == 8 * samples:
                return "double"
            if len(first.body) == 4 * samples:
                self._float_pairs += 1
                odd = _looks_like_doubles(first) or _looks_like_doubles(second)
                if not odd or self._float_pairs >= _PAIRS_FOR_ODD_FLOATS:
                    return "float"
        return None


def _must_be_floats(packet: RawPacket) -> bool:
    """So many different halves of doubles would all be of one size less than once in a million."""
    words = np.frombuffer(packet.body, packet.byte_order + "u4")
    exponents = words >> 23 & 0xFF
    exponents = exponents[(exponents > 0) & (exponents < 255)]
    varied = all(len(np.unique(half)) >= 14 for half in (words[::2], words[1::2]))
    return varied and len(exponents) > 0.9 * len(words) and np.ptp(exponents) < 32


def _looks_like_doubles(packet: RawPacket) -> bool:
    """A double's low half is random bits, or zeros if the value came from a float or an integer."""
    if len(packet.body) % 8:
        return False
    words = np.frombuffer(packet.body, packet.byte_order + "u8")
    low, high = words & np.uint64(0xFFFFFFFF), words >> np.uint64(32)
    exponents = (low >> np.uint64(23) & np.uint64(0xFF)).astype(int) - 127
    huge = (exponents > 50) & (exponents < 128)  # beyond 1e15, but not NaN
    last_bits = np.uint64((1 << 29) - 1)
    return bool(huge.any() or (not (low & last_bits).any() and (high & last_bits).any()))
