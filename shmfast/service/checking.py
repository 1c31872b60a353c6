"""`shmfast serve --check`: tries a settings file, its models and its broker."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator

from shmfast.base.files import PathLike
from shmfast.service import cpsens
from shmfast.service.broker import Connection
from shmfast.service.config import Config, read_config
from shmfast.service.cpsens import Description
from shmfast.service.inputs import mismatch
from shmfast.service.metrics import Tally
from shmfast.service.pipeline import Pipeline

_CONNECT_SECONDS = 10
_LISTEN_SECONDS = 2


def check(path: PathLike) -> Iterator[str]:
    """Yield a line for each thing that is tried. Raises ValueError or OSError if one fails."""
    config = read_config(path)
    pipeline = Pipeline(config, lambda *_: None, Tally(quiet=True))
    yield f"model: fits the {len(config.channels)} channels, at {pipeline.rate:g} Hz"
    existing = next(p for p in (config.state_dir, *config.state_dir.parents) if p.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise ValueError(f"cannot keep a spool in {config.state_dir}; change state_dir")
    yield f"state: {config.state_dir}"

    connection = connected(config)
    yield f"broker: connected to {connection.subscriber.address}, and subscribed"
    heard: dict[str, bytes] = {}
    deadline = time.monotonic() + _LISTEN_SECONDS
    while time.monotonic() < deadline and len(heard) < len(config.subscriptions):
        connection.poll(0.1)
        heard |= {message.topic: message.payload for message in connection.subscriber.inbox}
        connection.subscriber.acknowledge(len(connection.subscriber.inbox))
    connection.close()

    unfit = []
    for (name, topic), expected in zip(config.channels.items(), pipeline.expected, strict=True):
        data = "sending" if f"{topic}/data" in heard else f"no data in {_LISTEN_SECONDS} s"
        metadata = heard.get(f"{topic}/metadata")
        if problem := metadata and _problem(metadata, expected):
            unfit.append(f"channel {name!r} {problem}")
        yield f"{name}: {data}; {problem or ('its metadata fits' if metadata else 'no metadata')}"
    if unfit:
        raise ValueError(unfit[0])


def connected(config: Config) -> Connection:
    """A connection with a session of its own, so that it takes nothing from a running service."""
    connection = Connection(config.broker, "", config.subscriptions, Tally(quiet=True))
    deadline = time.monotonic() + _CONNECT_SECONDS
    subscriber, publisher = connection.subscriber, connection.publisher
    while not (subscriber.is_subscribed and publisher.is_connected):
        connection.poll(0.1)
        if (problem := subscriber.problem or publisher.problem) or time.monotonic() > deadline:
            connection.close()
            silent = f"the broker at {connection.subscriber.address} does not answer"
            raise ConnectionError(problem or silent)
    return connection


def _problem(metadata: bytes, expected: Description) -> str | None:
    try:
        return mismatch(cpsens.decode_metadata(metadata), expected)
    except ValueError as error:
        return f"has malformed metadata: {error}"
