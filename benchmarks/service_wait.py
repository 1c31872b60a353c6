"""How long a packet takes through the service, against a Mosquitto on loopback, in real time.

    python -m benchmarks.service_wait [--seconds 20] [--print-only]

Six channels at 100 Hz come in packets of 32, and a linear model repairs them. A wait runs from a
packet's publication to the arrival of its repaired block. Each case has a broker and a service of
its own, and all run at once.
"""

from __future__ import annotations

import argparse
import time
from contextlib import ExitStack
from typing import Any

import numpy as np

from benchmarks import service_rig as rig
from benchmarks.results import save_result
from benchmarks.service import RATE, gateway, started, structure
from shmfast.recordings.samples import Samples
from shmfast.service import cpsens

_PACKET, _TRAINING_ROWS = 32, 12_000
_SETTLING, _TAIL = 15, 9  # seconds that are sent before and after those that are measured
_LOSSES: dict[str, Any] = {
    "nothing": np.s_[:0],
    "every tenth sample of a sensor, as NaN": np.s_[::10, 1],
    "a sensor, for good": np.s_[2 * _PACKET :, 1],
    "one packet": np.s_[50 * _PACKET : 51 * _PACKET, 1],
}
_CASES = [(None, "nothing"), *((2, loss) for loss in _LOSSES), (0.5, "a sensor, for good")]


class Case:
    def __init__(self, delay: float | None, loss: str, signal: Samples, stack: ExitStack) -> None:
        self.label = f"| {delay or 'not set'} | {loss} |"
        self._names, settings, broker, own = stack.enter_context(
            gateway(signal[:_TRAINING_ROWS], RATE)
        )
        settings.write_text(f"delay = {delay}\n" * bool(delay) + settings.read_text())
        started(settings, own)
        self._peer = rig.Peer(broker, topic="shmfast/+/repaired/data")
        own.callback(self._peer.stop)
        self._peer.client.on_message = self._note
        self._signal = signal[_TRAINING_ROWS:].copy()
        self._signal[_LOSSES[loss]] = np.nan
        self._sent: dict[int, float] = {}
        self._back: dict[int, float] = {}  # when the last channel's came

    def send(self, row: int) -> None:
        stamp, rows = cpsens.time_after(rig.EPOCH, row, RATE), self._signal[row : row + _PACKET]
        self._sent[row] = time.monotonic()
        for topic, payload in rig.packets(rows, self._names, RATE, row, time=stamp):
            self._peer.client.publish(topic, payload, 1)

    def waits(self, rows: range) -> list[float]:
        return [self._back.get(row, np.inf) - self._sent[row] for row in rows]

    def _note(self, _: Any, __: Any, message: Any) -> None:
        self._back[cpsens.decode_packet(bytes(message.payload)).counter] = time.monotonic()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="that are measured")
    parser.add_argument("--print-only", action="store_true")
    args = parser.parse_args()
    rows = range(0, (_SETTLING + args.seconds + _TAIL) * RATE, _PACKET)
    signal = structure(6, _TRAINING_ROWS + rows.stop + _PACKET)
    lines = ["| `delay` | lost | median wait | longest |", "| --- | --- | ---: | ---: |"]
    with ExitStack() as stack:
        cases = [Case(*case, signal, stack) for case in _CASES]
        began = time.monotonic()
        for row in rows:
            time.sleep(max(began + row / RATE - time.monotonic(), 0))
            for case in cases:
                case.send(row)
        for case in cases:
            waits = case.waits(rows[_SETTLING * RATE // _PACKET : -_TAIL * RATE // _PACKET])
            lines.append(f"{case.label} {np.median(waits):.2f} s | {max(waits):.2f} s |")
    if args.print_only:
        print(*lines, sep="\n")
    else:
        title, command = "A packet's wait in the service", "python -m benchmarks.service_wait"
        save_result("service-wait", title, command, "\n".join(lines))


if __name__ == "__main__":
    main()
