"""Replays a recording to the broker and topics of a gateway.toml, as its sensors would send it."""

from __future__ import annotations

import argparse
import threading
import time
from collections import deque

import numpy as np
from paho.mqtt.client import MQTTMessageInfo

import shmfast
from shmfast.service import cpsens
from shmfast.service.config import Config, read_config
from shmfast.service.mqtt_client import new_client

TIMEOUT = 10
IN_FLIGHT = 100


def replay(config: Config, recording: shmfast.Recording, speed: float, size: int) -> None:
    rate = recording.rate or config.input.rate or shmfast.load(config.model).rate
    if not rate:
        raise ValueError("neither the recording nor the model has a rate, so give input.rate")
    columns = recording.aligned_columns(
        len(config.channels), list(config.channels), None, None, "the configuration"
    )
    topics = dict(zip(columns, config.channels.values(), strict=True))

    client, answered = new_client(config.broker, mqtt5=False), threading.Event()
    client.on_connect = lambda *_: answered.set()
    client.loop_start()
    if not (answered.wait(TIMEOUT) and client.is_connected()):
        raise ConnectionError(f"the broker at {client.host}:{client.port} did not let us in")
    sent: deque[MQTTMessageInfo] = deque()

    def wait_for_all_but(count: int) -> None:
        while len(sent) > count:
            sent[0].wait_for_publish(TIMEOUT)
            if not sent.popleft().is_published():
                raise ConnectionError("the broker stopped taking messages")

    type_name = cpsens.type_name_of(recording.data.dtype)
    data = recording.data.astype(cpsens.TYPES[type_name])
    for column, topic in topics.items():
        description = cpsens.Description(
            rate, recording.units[column] if recording.units else "", type_name
        )
        metadata = cpsens.encode_metadata(description, "raw")
        sent.append(client.publish(f"{topic}/metadata", metadata, qos=1))
    began, stamp = time.monotonic(), time.time_ns()
    for first in range(0, len(recording.data), size):
        time.sleep(max(0, began + (first + size) / rate / speed - time.monotonic()))
        for column, topic in topics.items():
            samples = data[first : first + size, column]
            if np.isfinite(samples).any():  # a dead sensor sends nothing
                packet = cpsens.Packet(first, cpsens.time_after(stamp, first, rate), samples)
                sent.append(client.publish(f"{topic}/data", cpsens.encode_packet(packet), qos=1))
        wait_for_all_but(IN_FLIGHT)
    wait_for_all_but(0)
    client.disconnect()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", metavar="CONFIG.toml")
    parser.add_argument("recording", metavar="IN")
    parser.add_argument("--speed", type=float, default=1, help="times real time (default: 1)")
    parser.add_argument("--samples", type=int, default=32, help="in a packet (default: 32)")
    args = parser.parse_args()
    if not (args.speed > 0 and args.samples > 0):
        parser.error("--speed and --samples must be above 0")
    try:
        replay(read_config(args.config), shmfast.read(args.recording), args.speed, args.samples)
    except (ValueError, OSError, RuntimeError) as error:
        parser.exit(1, f"replay: {error}\n")


if __name__ == "__main__":
    main()
