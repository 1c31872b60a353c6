"""The service's life, from its first connection to a clean stop."""

from __future__ import annotations

import hashlib
import signal
import socket

from prometheus_client import start_http_server

from shmfast.service.broker import Connection
from shmfast.service.config import Config, Metrics
from shmfast.service.metrics import Tally, log
from shmfast.service.pipeline import Pipeline

_POLL_SECONDS = 0.1


def serve(config: Config) -> None:
    """Run until SIGTERM or SIGINT, then publish what is held. Call it on the main thread."""
    tally = Tally()
    topics = [f"{stem}/{end}" for stem in config.channels.values() for end in ("metadata", "data")]
    connection = Connection(config.broker, _client_id(config), topics, tally)
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: connection.stop_receiving())
    pipeline = Pipeline(config, connection.publish, tally)
    log.info("repairing %d channels, up to %.3g s behind", len(config.channels), pipeline.delay)
    if config.metrics.enabled:
        _serve_metrics(config.metrics, tally)

    connection.open()
    announced = 0
    try:
        while True:
            # Read first: a message that comes during the wait must not seem to be late.
            now, receiving = connection.clock(), connection.receiving
            message = connection.receive(_POLL_SECONDS)
            if announced != connection.connections:
                announced = connection.connections
                pipeline.announce()
            if message:
                pipeline.take(*message)
            elif receiving:
                pipeline.idle(now)
            else:
                break
        pipeline.finish(connection.clock())
    finally:
        connection.stop_receiving()
        connection.close()
    log.info("stopped")


def _client_id(config: Config) -> str:
    """The same at every start, and in the 23 plain characters that every broker takes."""
    identity = repr([socket.gethostname(), config.output.topic, sorted(config.channels.items())])
    return "shmfast" + hashlib.sha256(identity.encode()).hexdigest()[:16]


def _serve_metrics(metrics: Metrics, tally: Tally) -> None:
    try:
        server, _ = start_http_server(metrics.port, metrics.address, tally.registry)
    except OSError as error:
        raise ValueError(
            f"cannot serve metrics at {metrics.address}:{metrics.port} ({error.strerror}); "
            "change metrics.port or metrics.address"
        ) from None
    log.info("metrics are at http://%s:%d/metrics", *server.server_address[:2])
