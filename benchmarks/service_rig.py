"""A Mosquitto, a `shmfast serve` and simulated loggers, for the service's benchmark and tests.

Everything stays on loopback.
"""

from __future__ import annotations

import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from paho.mqtt.client import MQTTMessageInfo
from prometheus_client.parser import text_string_to_metric_families

from shmfast.recordings.samples import Doubles, Samples
from shmfast.service import cpsens
from shmfast.service.config import Broker
from shmfast.service.cpsens import NANO, Packet
from shmfast.service.mqtt_client import new_client

Sent = tuple[str, bytes]  # a topic and a payload
EPOCH = 1_700_000_000 * NANO


def write_settings(
    folder: Path, model: Path, names: Sequence[str], top: str = "", **tables: str
) -> Path:
    defaults = {
        "broker": "host = '127.0.0.1'",
        "channels": "\n".join(f"{name} = 'in/{name}'" for name in names),
        "metrics": "port = 0",
    }
    text = "".join(f"[{name}]\n{keys}\n" for name, keys in (defaults | tables).items())
    path = folder / "gateway.toml"
    path.write_text(f"model = '{model}'\nthreads = 1\nstate_dir = 'state'\n{top}\n{text}")
    return path


def packets(
    signal: Samples,
    names: Sequence[str],
    rate: float,
    first: int = 0,
    size: int = 32,
    time: int = 0,
) -> Iterator[Sent]:
    """Each channel's packets under one counter, in order; none where all is lost."""
    for row in range(0, len(signal), size):
        for name, samples in zip(names, signal[row : row + size].T, strict=True):
            if np.isfinite(samples).any():
                packet = Packet(first + row, cpsens.time_after(time, row, rate), samples)
                yield f"in/{name}/data", cpsens.encode_packet(packet)


def sampled(signal: Samples, places: Doubles) -> Samples:
    """A signal, taken as band-limited, between its rows."""
    finer = 64
    fine = np.fft.irfft(np.fft.rfft(signal, axis=0), finer * len(signal), axis=0) * finer
    columns = [np.interp(places * finer, np.arange(len(fine)), column) for column in fine.T]
    return np.array(columns, np.float32).T


class Logger(NamedTuple):
    """It samples by its own crystal, and stamps each packet with the true time and some jitter."""

    columns: Sequence[int]
    counter: int = 0  # of its first sample
    start: float = 0  # that sample's place in the signal, in rows
    ppm: float = 0  # how much too slowly it samples
    jitter: float = 0  # seconds, a standard deviation
    size: int = 32

    def places(self, rows: int) -> Doubles:
        """Where its samples fall among the first `rows` of the signal."""
        step = 1 + self.ppm * 1e-6
        return self.start + step * np.arange(
            (rows - 1 - self.start) // step // self.size * self.size
        )

    def record(self, signal: Samples) -> Samples:
        """Its channels of a signal, at its own instants."""
        return sampled(signal[:, self.columns], self.places(len(signal)))

    def packets(
        self, recorded: Samples, names: Sequence[str], rate: float, seed: int = 0
    ) -> Iterator[tuple[float, str, Packet]]:
        """Each with its topic, and the second at which it is complete."""
        rng, step = np.random.default_rng(seed), 1 + self.ppm * 1e-6
        for first in range(0, len(recorded), self.size):
            begun = (self.start + first * step) / rate
            stamp = EPOCH + round((begun + rng.normal(0, self.jitter)) * NANO)
            for column, samples in zip(
                self.columns, recorded[first : first + self.size].T, strict=True
            ):
                if np.isfinite(samples).any():
                    packet = Packet(self.counter + first, stamp, samples)
                    yield begun + self.size / rate, f"in/{names[column]}/data", packet


class Published(defaultdict[str, list[bytes]]):
    """Payloads by topic."""

    def __init__(self) -> None:
        super().__init__(list)

    def add(self, topic: str, payload: bytes, retain: bool = False) -> None:
        self[topic].append(payload)

    def packets(self, name: str, step: str = "repaired") -> list[Packet]:
        payloads, metadata = (
            self[f"shmfast/{name}/{step}/{end}"][:] for end in ("data", "metadata")
        )
        type_name = cpsens.decode_metadata(metadata[-1]).type if metadata else "float"
        return [cpsens.decode_packet(payload, type_name) for payload in payloads]

    def by_counter(self, name: str, first: int, count: int, step: str = "repaired") -> Doubles:
        """The last value published for each of these counters, or NaN."""
        values = np.full(count, np.nan)
        for counter, _, samples in self.packets(name, step):
            places = counter - first + np.arange(len(samples))
            inside = (places >= 0) & (places < count)
            values[places[inside]] = samples[inside]
        return values


def eventually(condition: Callable[[], Any], seconds: float = 120) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def stop(process: subprocess.Popen[bytes]) -> int:
    process.terminate()
    try:
        return process.wait(120)
    finally:
        process.kill()


class Mosquitto:
    def __init__(self, folder: Path, *settings: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.table = folder, f"host = '127.0.0.1'\nport = {self.port}\n"
        lines = [
            f"user {getpass.getuser()}",
            "persistence true",
            f"persistence_location {folder}/",
            "max_queued_messages 0",
            f"listener {self.port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.start()

    def start(self) -> None:
        program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        assert program, "this needs Mosquitto"
        log = self.folder / "mosquitto.log"
        with log.open("w") as output:
            command = [program, "-c", str(self.folder / "mosquitto.conf")]
            self.process = subprocess.Popen(command, stderr=output)
        eventually(lambda: " running" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def stop(self) -> None:
        stop(self.process)


class Service:
    def __init__(self, settings: Path, log: str = "service.log") -> None:
        self._log = settings.with_name(log)
        with self._log.open("w") as output:
            command = [sys.executable, "-m", "shmfast", "serve", str(settings)]
            self.process = subprocess.Popen(command, stderr=output)

    @property
    def log(self) -> str:
        return self._log.read_text()

    def wait_for(self, text: str, times: int = 1) -> None:
        eventually(lambda: self.log.count(text) >= times or self.process.poll() is not None)
        assert self.log.count(text) >= times, self.log

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels."""
        assert self.process.poll() is None, self.log
        address = self.log.split("metrics are at http://")[-1].split("/")[0]
        assert address.startswith("127.0.0.1:")
        connection = HTTPConnection(address, timeout=60)
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        connection.close()
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def stop(self) -> None:
        assert stop(self.process) == 0, self.log


class Peer:
    """Plays the sensors, and listens to the service. Its session outlives the broker's restart."""

    def __init__(self, mosquitto: Mosquitto, name: str = "peer", topic: str = "shmfast/#") -> None:
        self.published = Published()
        subscribed: list[bool] = []
        self.client = client = new_client(Broker(host="127.0.0.1", port=mosquitto.port), name, True)
        client.reconnect_delay_set(1, 1)

        def subscribe(*_: Any) -> None:
            client.subscribe(topic, 1)

        client.on_connect = subscribe
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.on_message = lambda _, __, m: self.published.add(m.topic, bytes(m.payload))
        client.loop_start()
        eventually(lambda: subscribed)

    def send(self, messages: Iterable[Sent], retain: bool = False) -> None:
        """Return once the broker has them all."""
        receipts: deque[MQTTMessageInfo] = deque()
        for topic, payload in messages:
            receipts.append(self.client.publish(topic, payload, 1, retain))
            if len(receipts) > 200:
                receipts.popleft().wait_for_publish(120)
        for receipt in receipts:
            receipt.wait_for_publish(120)

    def stop(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()
