"""What the service counts, for Prometheus and for its log."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, start_http_server

from shmfast.service.config import Metrics

log = logging.getLogger("shmfast.service")

_QUIET_SECONDS = 600


class Tally:
    def __init__(self, quiet: bool = False) -> None:
        self._is_quiet = quiet
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "shmfast", registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, "shmfast", registry=registry)

        self.received = counter("received_samples", "In well-formed packets", "channel")
        self.samples = counter("output_samples", "Measured, filled or lost", "channel", "state")
        self.corrected = counter("corrected_samples", "Sent apart, in no row", "channel", "reason")
        self.dropped_samples = counter("dropped_samples", "Never used", "channel", "reason")
        self._dropped_messages = counter("dropped_messages", "Never used", "reason")
        self.restarts = counter("counter_restarts", "Times that most channels began anew")
        self.failures = counter("failures", "Stretches that a model could not take", "step")
        self.diagnoses = counter("diagnoses", "Verdicts published", "channel", "label")
        self.connections = counter("connections", "Times that the broker took the service in")
        self.reloads = counter("reloads", "Times that SIGHUP came", "result")
        self.connected = gauge("connected", "1 while connected to the broker")
        self.queued = gauge("queued_messages", "Waiting for the spool or the broker", "direction")
        self.distrusted = gauge("distrusted", "1 while it disagrees with the others", "channel")
        self.model_mismatch = gauge("model_mismatch", "1 while the model does not fit at all")
        self.spool_bytes = gauge("spool_bytes", "In use")
        self.spool_full = gauge("spool_full", "1 while the spool takes no more")
        self._lag = gauge("lag_seconds", "How far the output is behind")
        self.last_packet = gauge("last_packet_timestamp_seconds", "Its arrival", "channel")
        self.clock_offset = gauge("clock_offset_seconds", "Ahead of this machine's", "channel")
        self.clock_drift = gauge("clock_drift_ratio", "Of the sample rate", "channel")
        self._warned: dict[tuple[str, ...], float] = {}

    def set_lag(self, held_seconds: float, timestamp: float) -> None:
        """The age of the last repaired row. Without its timestamp, how much signal is held."""
        self._lag.set_function(lambda: time.time() - timestamp if timestamp else held_seconds)

    def drop_messages(self, reason: str, explanation: str) -> None:
        self._dropped_messages.labels(reason).inc()
        self.warn((reason,), explanation)

    def log(self, message: str, level: int = logging.INFO) -> None:
        if not self._is_quiet:
            log.log(level, "%s", message)

    def warn(self, subject: tuple[str, ...], message: str) -> None:
        """Once in ten minutes for each subject, so that a broken sensor cannot fill the disk."""
        if time.monotonic() - self._warned.get(subject, -math.inf) > _QUIET_SECONDS:
            self._warned[subject] = time.monotonic()
            self.log(message, logging.WARNING)


def serve_metrics(metrics: Metrics, tally: Tally) -> Callable[[], None]:
    """Start the page, if it is enabled, and return what stops it."""
    if not metrics.enabled:
        return lambda: None
    try:
        server, _ = start_http_server(metrics.port, metrics.address, tally.registry)
    except OSError as error:
        raise ValueError(
            f"cannot serve metrics at {metrics.address}:{metrics.port} ({error.strerror}); "
            "change metrics.port or metrics.address"
        ) from None
    log.info("metrics are at http://%s:%d/metrics", *server.server_address[:2])

    def stop() -> None:
        server.shutdown()
        server.server_close()

    return stop
