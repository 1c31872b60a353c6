"""The connection to the broker. It has no thread: `poll` moves the messages, both ways."""

from __future__ import annotations

import math
import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from shmfast.service.config import Broker
from shmfast.service.metrics import Tally, log
from shmfast.service.mqtt_client import RECEIVE_WINDOW, SEND_WINDOW, new_client

INBOX_BYTES = 64 << 20  # only messages at QoS 0, which no broker holds back, can pass it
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


class Connection:
    """Subscribes and publishes at QoS 1, and reconnects for as long as it takes.

    Messages gather in `inbox` until they are acknowledged, and the broker sends only a window of
    such. A full outbox makes `publish` wait. What no reconnection would cure is a ConnectionError.
    """

    def __init__(self, broker: Broker, client_id: str, topics: Sequence[str], tally: Tally) -> None:
        self._broker, self._client_id, self._topics, self._tally = broker, client_id, topics, tally
        self.inbox: list[Received] = []
        self.inbox_bytes = 0
        self.connections = self.published = 0
        self.is_connected = self.is_subscribed = False
        self.last_heard = -math.inf  # when the broker last sent a message or answered a ping
        self.problem = ""  # why the last attempt to connect failed
        self._refusal = ""
        self._outbox: deque[_Outgoing] = deque()
        self._in_flight: dict[int, _Outgoing] = {}
        self._outbox_bytes, self._window = 0, SEND_WINDOW
        self._is_pinging = self._is_closing = False
        self._give_up = math.inf
        self._next_attempt = self._next_send = 0.0
        self._pause = 1.0
        self._use(mqtt5=True)
        self.address = f"{self._client.host}:{self._client.port}"

    def poll(self, timeout: float) -> None:
        """Send and receive what can be, after waiting at most `timeout` seconds for that."""
        client = self._client
        if not (link := client.socket()):
            self._connect(timeout)
            return
        self._send()
        if client.socket():
            decrypted = isinstance(link, ssl.SSLSocket) and link.pending()
            writing = [link] if client.want_write() else []
            if decrypted or select.select([link], writing, [], timeout)[0]:
                self._receive()
        client.loop_misc()

    def acknowledge(self, count: int) -> None:
        """The inbox's first messages are safe, and the broker may delete them."""
        for message in self.inbox[:count]:
            self.inbox_bytes -= len(message.payload) + _MESSAGE_OVERHEAD
            if message.receipt is not None:
                self._client.ack(message.receipt, 1)
        del self.inbox[:count]
        self._send()

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        self.published += 1
        self._outbox.append(_Outgoing(self.published, topic, payload, retain))
        self._outbox_bytes += len(payload) + _MESSAGE_OVERHEAD
        while self._outbox_bytes > OUTBOX_BYTES:
            self._wait()

    @property
    def unsent(self) -> int:
        return len(self._outbox) + len(self._in_flight)

    def has_delivered(self, count: int) -> bool:
        """Whether the broker has acknowledged each of the first `count` published messages."""
        return all(m.number > count for m in (*self._in_flight.values(), *self._outbox))

    def drain(self) -> None:
        """Wait until the broker has taken all that was published."""
        while self.unsent:
            self._wait()

    def ping(self) -> None:
        """Ask for a sign of life. paho hides MQTT's own ping, so this ends no subscription."""
        if self.is_connected and not self._is_pinging:
            self._is_pinging = True
            self._client.unsubscribe("shmfast/ping")

    def limit_patience(self) -> None:
        """From now on, wait for the broker only while it takes messages."""
        self._give_up = min(self._give_up, time.monotonic() + STOP_SECONDS)

    def close(self) -> None:
        # Once the broker has answered, it has also read the last acknowledgements.
        self.ping()
        deadline = min(self._give_up, time.monotonic() + 1)
        while self._is_pinging and time.monotonic() < deadline:
            self.poll(0.1)
        self._is_closing = True
        self._client.disconnect()
        self._client.loop_write()

    def take_over(self, old: Connection) -> None:
        """Close another connection, and carry on with its messages."""
        old.close()
        self.inbox = [message._replace(receipt=None) for message in old.inbox]
        self._outbox = deque(sorted([*old._in_flight.values(), *old._outbox]))
        self.inbox_bytes, self._outbox_bytes = old.inbox_bytes, old._outbox_bytes
        self.published, self._give_up = old.published, old._give_up

    def _wait(self) -> None:
        if time.monotonic() > self._give_up:
            raise BrokerGoneError
        self.poll(0.1)

    def _use(self, mqtt5: bool) -> None:
        # With no window of paho's own: `_send` keeps to the broker's.
        self._client = client = new_client(self._broker, self._client_id, mqtt5, window=0)
        client.manual_ack_set(True)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_subscribe, client.on_unsubscribe = self._on_subscribe, self._on_pong
        client.on_message, client.on_publish = self._on_message, self._on_publish
        client.on_socket_register_write = lambda *_: None  # so that it writes only when told to

    def _connect(self, timeout: float) -> None:
        if (pause := self._next_attempt - time.monotonic()) > 0:
            time.sleep(min(pause, timeout))
            return
        try:
            self._client.reconnect()
        except OSError as error:
            if isinstance(error, ssl.SSLCertVerificationError) and not self.connections:
                raise ConnectionError(
                    f"the broker at {self.address} is not trusted ({error.verify_message}); "
                    "broker.ca_file names its authority"
                ) from None
            self._failed(f"cannot reach the broker at {self.address} ({error})")
        self._next_attempt, self._pause = time.monotonic() + self._pause, min(2 * self._pause, 4)

    def _failed(self, problem: str) -> None:
        self.problem = problem
        self._tally.warn(("connection", problem[:6]), f"{problem}; trying again")

    def _send(self) -> None:
        if self.is_connected and time.monotonic() >= self._next_send:
            for _ in range(min(len(self._outbox), self._window - len(self._in_flight))):
                message = self._outbox.popleft()
                receipt = self._client.publish(message.topic, message.payload, 1, message.retain)
                self._in_flight[receipt.mid] = message
        if self._client.want_write():
            # paho writes one message at a time. This has them leave together, and at once.
            self._set_no_delay(False)
            self._client.loop_write()
            self._set_no_delay(True)

    def _set_no_delay(self, value: bool) -> None:
        if isinstance(link := self._client.socket(), socket.socket):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, value)

    def _receive(self) -> None:
        for _ in range(RECEIVE_WINDOW):
            before = len(self.inbox)
            self._client.loop_read()
            if len(self.inbox) == before:
                break

    # The rest are paho's callbacks. An exception in one comes out of `poll`.

    def _on_connect(
        self, client: Client, _: Any, flags: ConnectFlags, reason: ReasonCode, offer: Any
    ) -> None:
        if reason.is_failure:
            problem = f"the broker at {self.address} refused the connection: {reason}"
            passing = ("Server unavailable", "Server busy", "Unsupported protocol version")
            if not self.connections and str(reason) not in passing:
                raise ConnectionError(problem)
            self._refusal = problem
            return
        if self.connections and not flags.session_present:
            log.warning("the broker has forgotten the session, and any messages that it had queued")
        self._window = min(getattr(offer, "ReceiveMaximum", SEND_WINDOW), RECEIVE_WINDOW)
        self.is_connected, self.problem, self._pause = True, "", 1.0
        self.connections += 1
        client.subscribe([(topic, 1) for topic in self._topics])

    def _on_subscribe(self, *arguments: Any) -> None:
        for topic, reason in zip(self._topics, arguments[3], strict=True):
            if reason.is_failure:
                raise ConnectionError(f"the broker refused the subscription to {topic}")
        self.is_subscribed = True
        self._tally.connections.inc()
        self._tally.connected.set(1)
        self._tally.log(f"connected to {self.address}")

    def _on_pong(self, *_: Any) -> None:
        self._is_pinging, self.last_heard = False, time.monotonic()

    def _on_disconnect(self, client: Client, *_: Any) -> None:
        was_connected = self.is_connected
        self.is_connected = self.is_subscribed = self._is_pinging = False
        self._tally.connected.set(0)
        # The broker will send these again. On a new connection, their numbers may mean others.
        self.inbox[:] = [message._replace(receipt=None) for message in self.inbox]
        if self._is_closing or client is not self._client:
            return
        if was_connected:
            log.warning("lost the broker at %s; trying again", self.address)
            return
        was_mqtt5 = client.protocol == MQTTProtocolVersion.MQTTv5
        if not self.connections:  # an older broker refuses MQTT 5, or just hangs up
            self._use(mqtt5=not was_mqtt5)
        if self.connections or not was_mqtt5:
            hung_up = f"{self.address} hung up; check broker.port, broker.tls and the certificates"
            self._failed(self._refusal or hung_up)
        else:
            self._next_attempt = 0
        self._refusal = ""

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self.last_heard = time.monotonic()
        if not message.qos and self.inbox_bytes > INBOX_BYTES:
            self._tally.drop_messages(
                "overflow", "messages at QoS 0 come faster than they are stored"
            )
            return
        self.inbox_bytes += len(message.payload) + _MESSAGE_OVERHEAD
        receipt = message.mid if message.qos else None
        self.inbox.append(Received(message.topic, bytes(message.payload), time.time(), receipt))

    def _on_publish(self, _: Client, __: Any, mid: int, reason: ReasonCode, ___: Any) -> None:
        message = self._in_flight.pop(mid)
        if reason.is_failure:
            problem = f"the broker refuses messages on {message.topic} ({reason}); trying again"
            self._tally.warn(("refused output",), problem)
            self._outbox.appendleft(message)
            self._next_send = time.monotonic() + 1
            return
        self._outbox_bytes -= len(message.payload) + _MESSAGE_OVERHEAD
        if self._give_up < math.inf:
            self._give_up = time.monotonic() + STOP_SECONDS
