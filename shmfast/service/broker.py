"""The service's two connections to the broker: one subscribes, and one publishes, at QoS 1.

A broker should send only a window of unacknowledged messages, but Mosquitto 2.0.11 sends a whole
backlog. Only a socket that is not read holds that back, and so the acknowledgements of the output
need a socket of their own.
"""

from __future__ import annotations

import math
import socket
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from shmfast.service.config import Broker
from shmfast.service.link import Link, poll
from shmfast.service.metrics import Tally, log
from shmfast.service.mqtt_client import RECEIVE_WINDOW, SEND_WINDOW

INBOX_BYTES = 4 << 20
OUTBOX_BYTES = 2 << 20
STOP_SECONDS = 10

_MESSAGE_OVERHEAD = 256  # about what Python keeps beside a payload


class Received(NamedTuple):
    topic: str
    payload: bytes
    arrival: float  # seconds since 1970
    receipt: int | None  # the number to acknowledge it by


class _Outgoing(NamedTuple):
    number: int
    topic: str
    payload: bytes
    retain: bool


class BrokerGoneError(Exception):
    """The service is stopping, and the broker takes no more of its messages."""


class Subscriber(Link):
    """Messages gather in `inbox` until they are acknowledged. While it is full, none is read."""

    def __init__(self, broker: Broker, client_id: str, topics: Sequence[str], tally: Tally) -> None:
        super().__init__(broker, client_id, bool(client_id), tally)
        self._topics = topics
        self.inbox: list[Received] = []
        self._inbox_bytes = 0
        self.is_subscribed = self.is_pinging = False
        self.last_heard = -math.inf  # when the broker last sent a message or answered a ping
        self._last_ping = self._listening_since = time.monotonic()

    @property
    def wants_input(self) -> bool:
        return not (self.is_connected and self.is_full)

    @property
    def is_full(self) -> bool:
        return self._inbox_bytes >= INBOX_BYTES or len(self.inbox) >= RECEIVE_WINDOW

    def read(self) -> None:
        while self.wants_input:
            before = len(self.inbox)
            self.client.loop_read()
            if len(self.inbox) == before:
                break

    def acknowledge(self, count: int) -> None:
        """The inbox's first messages are safe, and the broker may delete them."""
        for message in self.inbox[:count]:
            self._inbox_bytes -= len(message.payload) + _MESSAGE_OVERHEAD
            if message.receipt is not None:
                self.client.ack(message.receipt, 1)
        del self.inbox[:count]
        self.write()

    def ping(self) -> None:
        """Ask for a sign of life. paho hides MQTT's own ping, so this ends no subscription."""
        if self.is_connected and not self.is_pinging:
            self.is_pinging, self._last_ping = True, time.monotonic()
            self.client.unsubscribe("shmfast/ping")

    def keep_alive(self) -> None:
        """paho would hang up when the answer to its ping is stuck behind a backlog."""
        now = time.monotonic()
        if not (self.is_connected and self.wants_input):
            self._listening_since = now
        if not self.is_connected:
            super().keep_alive()
        elif now - max(self.last_heard, self._listening_since) > 2 * self.client.keepalive:
            link: Any = self.client.socket()
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
        elif now - self._last_ping > self.client.keepalive / 3:
            self.is_pinging = False
            self.ping()

    def keep_inbox_of(self, old: Subscriber) -> None:
        # The broker will send these again. On a new connection, their numbers may mean others.
        self.inbox = [message._replace(receipt=None) for message in old.inbox]
        self._inbox_bytes = old._inbox_bytes

    def _use(self, mqtt5: bool) -> None:
        super()._use(mqtt5)
        self.client.manual_ack_set(True)
        self.client.on_subscribe, self.client.on_unsubscribe = self._on_subscribe, self._on_pong
        self.client.on_message = self._on_message

    def _connected(self, session_present: bool, offer: Any) -> None:
        if self.connections > 1 and not session_present:
            log.warning("the broker has forgotten the session, and any messages that it had queued")
        self._tally.connections.inc()
        self._tally.connected.set(1)
        self.client.subscribe([(topic, 1) for topic in self._topics])

    def _lost(self) -> None:
        self.is_subscribed = self.is_pinging = False
        self.keep_inbox_of(self)
        self._tally.connected.set(0)
        self._tally.log(f"lost the broker at {self.address}; trying again")

    def _on_subscribe(self, *arguments: Any) -> None:
        for topic, reason in zip(self._topics, arguments[3], strict=True):
            if reason.is_failure:
                raise ConnectionError(f"the broker refused the subscription to {topic}")
        self.is_subscribed = True
        self._tally.log(f"connected to {self.address}")

    def _on_pong(self, *_: Any) -> None:
        self.is_pinging, self.last_heard = False, time.monotonic()

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self.last_heard = time.monotonic()
        self._inbox_bytes += len(message.payload) + _MESSAGE_OVERHEAD
        receipt = message.mid if message.qos else None
        self.inbox.append(Received(message.topic, bytes(message.payload), time.time(), receipt))


class Publisher(Link):
    """Keeps each message until the broker has acknowledged it, and tries a refused one again."""

    def __init__(self, broker: Broker, client_id: str, tally: Tally) -> None:
        super().__init__(broker, client_id, False, tally)
        self.published = self.unsent_bytes = 0
        self.last_delivery = -math.inf
        self._outbox: deque[_Outgoing] = deque()
        self._in_flight: dict[int, _Outgoing] = {}
        self._window, self._next_send = SEND_WINDOW, 0.0
        self._hang_ups = 0  # on unanswered messages, since the last delivery

    @property
    def unsent(self) -> int:
        return len(self._outbox) + len(self._in_flight)

    def add(self, topic: str, payload: bytes, retain: bool) -> None:
        self.published += 1
        self._outbox.append(_Outgoing(self.published, topic, payload, retain))
        self.unsent_bytes += len(payload) + _MESSAGE_OVERHEAD

    def has_delivered(self, count: int) -> bool:
        """Whether the broker has acknowledged each of the first `count` published messages."""
        return all(m.number > count for m in (*self._in_flight.values(), *self._outbox))

    def keep_outbox_of(self, old: Publisher) -> None:
        self._outbox = deque(sorted([*old._in_flight.values(), *old._outbox]))
        self.published, self.unsent_bytes = old.published, old.unsent_bytes

    def write(self) -> None:
        if self.is_connected and time.monotonic() >= self._next_send:
            for _ in range(min(len(self._outbox), self._window - len(self._in_flight))):
                message = self._outbox.popleft()
                receipt = self.client.publish(message.topic, message.payload, 1, message.retain)
                self._in_flight[receipt.mid] = message
        super().write()

    def _use(self, mqtt5: bool) -> None:
        super()._use(mqtt5)
        self.client.on_publish = self._on_publish

    def _connected(self, session_present: bool, offer: Any) -> None:
        self._window = min(getattr(offer, "ReceiveMaximum", SEND_WINDOW), RECEIVE_WINDOW)

    def _on_publish(self, _: Client, __: Any, mid: int, reason: ReasonCode, ___: Any) -> None:
        message = self._in_flight.pop(mid)
        if reason.is_failure:
            self._refused(message, reason)
            self._outbox.appendleft(message)
            self._next_send = time.monotonic() + 1
        else:
            self.unsent_bytes -= len(message.payload) + _MESSAGE_OVERHEAD
            self.last_delivery, self._hang_ups = time.monotonic(), 0

    def _lost(self) -> None:
        """A broker may hang up before it has said that it refuses a message."""
        self._hang_ups += bool(self._in_flight)
        if self._in_flight and self._hang_ups > 2:
            self._refused(min(self._in_flight.values()), "it hangs up")

    def _refused(self, message: _Outgoing, reason: object) -> None:
        problem = f"the broker refuses messages on {message.topic} ({reason}); trying again"
        self._tally.warn(("refused output",), problem)


class Connection:
    """Both links. With no `client_id`, the broker keeps no session."""

    def __init__(self, broker: Broker, client_id: str, topics: Sequence[str], tally: Tally) -> None:
        self.subscriber = Subscriber(broker, client_id, topics, tally)
        self.publisher = Publisher(broker, client_id and f"{client_id}-out", tally)
        self._stopping_since = math.inf

    def poll(self, timeout: float) -> None:
        poll([self.subscriber, self.publisher], timeout)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Waits while the outbox is full."""
        self.publisher.add(topic, payload, retain)
        if self.publisher.unsent_bytes > OUTBOX_BYTES:
            self.drain(OUTBOX_BYTES // 2)

    def drain(self, bytes_left: int = 0) -> None:
        """Wait until the broker has taken what was published."""
        while self.publisher.unsent_bytes > bytes_left:
            waiting_since = max(self._stopping_since, self.publisher.last_delivery)
            if time.monotonic() - waiting_since > STOP_SECONDS:
                raise BrokerGoneError
            self.poll(0.1)

    def limit_patience(self) -> None:
        """From now on, wait for the broker only while it takes messages."""
        self._stopping_since = min(self._stopping_since, time.monotonic())

    def close(self) -> None:
        # Once the broker has answered, it has also read the last acknowledgements.
        self.subscriber.ping()
        deadline = time.monotonic() + 1
        while self.subscriber.is_pinging and time.monotonic() < deadline:
            self.poll(0.1)
        self.subscriber.close()
        self.publisher.close()

    def take_over(self, old: Connection) -> None:
        """Close another connection, and carry on with its messages."""
        old.close()
        self.subscriber.keep_inbox_of(old.subscriber)
        self.publisher.keep_outbox_of(old.publisher)
        self._stopping_since = old._stopping_since
