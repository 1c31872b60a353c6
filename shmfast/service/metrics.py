"""What the service counts, for Prometheus and for its log."""

from __future__ import annotations

import logging
import math
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

log = logging.getLogger("shmfast.service")

_QUIET_SECONDS = 600


class Tally:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "shmfast", registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, "shmfast", registry=registry)

        self.received = counter("received_samples", "In well-formed packets", "channel")
        self.samples = counter("output_samples", "Measured, filled or lost", "channel", "state")
        self._dropped_samples = counter("dropped_samples", "Never used", "channel", "reason")
        self._dropped_messages = counter("dropped_messages", "Never read or sent", "reason")
        self.restarts = counter("counter_restarts", "Times that the sample counter began anew")
        self.failures = counter("failures", "Stretches that a model could not take", "step")
        self.diagnoses = counter("diagnoses", "Verdicts published", "channel", "label")
        self.connections = counter("connections", "Times that the broker took the service in")
        self.connected = gauge("connected", "1 while subscribed at the broker")
        self.queued = gauge("queued_messages", "Waiting to be read or sent", "direction")
        self.last_packet = gauge("last_packet_timestamp_seconds", "Its arrival", "channel")
        self._warned: dict[tuple[str, ...], float] = {}

    def drop_samples(self, channel: str, reason: str, count: int) -> None:
        self._dropped_samples.labels(channel, reason).inc(count)
        if reason != "repeated":
            self.warn((channel, reason), f"dropped {reason} samples of channel {channel!r}")

    def drop_messages(self, reason: str, explanation: str, count: int = 1) -> None:
        self._dropped_messages.labels(reason).inc(count)
        self.warn((reason,), explanation)

    def warn(self, subject: tuple[str, ...], message: str) -> None:
        """Once in ten minutes for each subject, so that a broken sensor cannot fill the disk."""
        if time.monotonic() - self._warned.get(subject, -math.inf) > _QUIET_SECONDS:
            self._warned[subject] = time.monotonic()
            log.warning("%s", message)
