"""A Mosquitto, a `shmfast serve` and a client of the tests' own, all on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from collections import defaultdict
from http.client import HTTPConnection

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from shmfast.service import cpsens
from shmfast.service.broker import BrokerClient
from shmfast.service.config import Broker

from helpers import EXAMPLES

NAMES = list("abcdef")
MODEL = EXAMPLES / "palisaden.safetensors"
TRUTH = np.load(EXAMPLES / "palisaden_truth.npy").astype(np.float32)


def write_config(folder, broker="host = '127.0.0.1'", model=MODEL, **tables):
    tables = {
        "broker": broker,
        "channels": "\n".join(f"{name} = 'in/{name}'" for name in NAMES),
        "diagnosis": "enabled = false",
        "metrics": "port = 0",
    } | tables
    text = "".join(f"[{name}]\n{keys}\n" for name, keys in tables.items())
    (folder / "gateway.toml").write_text(f"model = '{model}'\nthreads = 1\n{text}")
    return folder / "gateway.toml"


def packets(signal, first=0, size=32, time=0):
    """The (topic, payload) of each channel's packets, in order; none where all is lost."""
    for row in range(0, len(signal), size):
        for name, samples in zip(NAMES, signal[row : row + size].T, strict=True):
            if np.isfinite(samples).any():
                packet = cpsens.Packet(first + row, cpsens.time_after(time, row, 20), samples)
                yield f"in/{name}/data", cpsens.encode_packet(packet)


class Published(defaultdict):
    """Payloads by topic."""

    def __init__(self):
        super().__init__(list)

    def add(self, topic, payload, retain=False):
        self[topic].append(payload)

    def signal(self, kind="repaired"):
        """The blocks in order of arrival, without those that QoS 1 delivered twice."""
        columns = []
        for name in NAMES:
            once = dict.fromkeys(self[f"shmfast/{name}/{kind}/data"][:])
            columns.append([x for payload in once for x in cpsens.decode_packet(payload).samples])
        return np.float32(list(zip(*columns, strict=False))).reshape(-1, len(NAMES))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def stop(process):
    process.terminate()
    try:
        return process.wait(60)
    finally:
        process.kill()


class Mosquitto:
    def __init__(self, folder, *settings):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.table = folder, f"host = '127.0.0.1'\nport = {self.port}\n"
        lines = [
            f"user {getpass.getuser()}",
            "persistence true",
            f"persistence_location {folder}/",
            "max_queued_messages 0",
            "set_tcp_nodelay true",
            f"listener {self.port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.start()

    def start(self):
        program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        assert program, "these tests need Mosquitto, which .ci/run installs"
        log = self.folder / "mosquitto.log"
        with log.open("w") as output:
            command = [program, "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stderr=output)
        eventually(lambda: " running" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        stop(self.process)


class Service:
    def __init__(self, config):
        self._log = config.with_name("service.log")
        with self._log.open("w") as output:
            command = [sys.executable, "-m", "shmfast", "serve", config]
            self.process = subprocess.Popen(command, stderr=output)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, text, times=1):
        eventually(lambda: self.log.count(text) >= times or self.process.poll() is not None)
        assert self.log.count(text) >= times, self.log

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        address = self.log.split("metrics are at http://")[1].split("/")[0]
        assert address.startswith("127.0.0.1:")
        connection = HTTPConnection(address, timeout=30)
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        connection.close()
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def stop(self):
        assert stop(self.process) == 0, self.log


class Peer:
    """Plays the sensors, and listens to the service."""

    def __init__(self, mosquitto, **settings):
        self.published, subscribed = Published(), []
        self.client = client = BrokerClient(Broker("127.0.0.1", mosquitto.port, **settings), "peer")
        client.on_connect = lambda *_: client.subscribe("shmfast/#", 1)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.on_message = lambda _, __, m: self.published.add(m.topic, bytes(m.payload))
        client.loop_start()
        eventually(lambda: subscribed)

    def send(self, messages):
        for receipt in [self.client.publish(*message, qos=1) for message in messages]:
            receipt.wait_for_publish(60)

    def signal(self, rows):
        eventually(lambda: len(self.published.signal()) >= rows)
        return self.published.signal()

    def stop(self):
        self.client.disconnect()
