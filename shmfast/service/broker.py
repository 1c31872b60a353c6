"""The connection to the broker, with a bounded queue each way."""

from __future__ import annotations

import queue
import ssl
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from shmfast.service.config import Broker
from shmfast.service.metrics import Tally, log

INBOX_BYTES = 64 << 20
OUTBOX_MESSAGES = 1000
STOP_SECONDS = 10

_MESSAGE_OVERHEAD = 256  # about what Python keeps beside a payload
_KEEPALIVE_SECONDS = 15


class Message(NamedTuple):
    topic: str
    payload: bytes
    arrival: float  # by `Connection.clock`


class BrokerClient(Client):
    """paho's client with the file's TLS and credentials, which reports its thread's death."""

    failure: Exception | None = None

    def __init__(self, broker: Broker, client_id: str = "") -> None:
        # Under a name, the broker keeps the session's messages while the client is away.
        super().__init__(CallbackAPIVersion.VERSION2, client_id, clean_session=not client_id)
        if broker.encrypted:
            self.tls_set_context(_tls_context(broker))
        if broker.username:
            stored = broker.password_file and broker.password_file.read_text().rstrip("\r\n")
            self.username_pw_set(broker.username, stored or broker.password)
        self.reconnect_delay_set(1, 4)
        port = broker.port or (8883 if broker.encrypted else 1883)
        self.connect_async(broker.host, port, _KEEPALIVE_SECONDS)

    def loop_forever(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().loop_forever(*arguments, **options)
        except Exception as error:
            self.failure = error


def _tls_context(broker: Broker) -> ssl.SSLContext:
    path = broker.ca_file
    try:
        context = ssl.create_default_context(cafile=path)
        if path := broker.cert_file:
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(path, broker.key_file, password="")
    except OSError as error:
        key = (
            f" and its key {broker.key_file}"
            if path == broker.cert_file and broker.key_file
            else ""
        )
        raise ValueError(f"cannot use the certificate {path}{key}: {error.strerror}") from None
    return context


class Connection:
    """Subscribes and publishes at QoS 1, and reconnects for as long as it takes.

    A full outbox makes `publish` wait, and the inbox takes up the strain. What does not fit there
    is dropped and counted.
    """

    def __init__(self, broker: Broker, client_id: str, topics: Sequence[str], tally: Tally) -> None:
        self._topics, self._tally = topics, tally
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        # Each is written by one thread only, so their difference needs no lock.
        self._bytes_in = self._bytes_out = 0
        self._unsent = 0
        self._room = threading.Condition()
        self._give_up: float | None = None  # set when the service is stopping
        self.connections = 0
        self._clock: tuple[float, float | None] = 0.0, None  # seconds so far, and connected since
        self._closed = threading.Event()
        tally.queued.labels("in").set_function(self._inbox.qsize)
        tally.queued.labels("out").set_function(lambda: self._unsent)

        self._client = client = BrokerClient(broker, broker.client_id or client_id)
        self._address = f"{client.host}:{client.port}"
        client.manual_ack_set(True)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_subscribe, client.on_disconnect = self._on_subscribe, self._on_disconnect
        client.on_message, client.on_publish = self._on_message, self._on_publish

    def open(self) -> None:
        self._client.loop_start()

    def clock(self) -> float:
        """Seconds spent connected: no sample grows late while it has no way to arrive."""
        earlier, since = self._clock
        return earlier if since is None else earlier + time.monotonic() - since

    def receive(self, timeout: float) -> Message | None:
        """Raises what no reconnection would cure."""
        if self._client.failure:
            raise self._client.failure
        try:
            message = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return None
        self._bytes_out += len(message.payload) + _MESSAGE_OVERHEAD
        return message

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        with self._room:
            if not self._wait_for_outbox(OUTBOX_MESSAGES - 1):
                self._tally.drop_messages("unsent", "the broker takes no more messages")
                return
            self._unsent += 1
        self._client.publish(topic, payload, qos=1, retain=retain)

    def stop_receiving(self) -> None:
        """Leave later messages with the broker, and wait for it only while it takes ours."""
        self._give_up = self._give_up or time.monotonic() + STOP_SECONDS

    @property
    def receiving(self) -> bool:
        return self._give_up is None

    def close(self) -> None:
        with self._room:
            if not self._wait_for_outbox(0):
                explanation = f"the broker never took the last {self._unsent} messages"
                self._tally.drop_messages("unsent", explanation, self._unsent)
        self._closed.clear()
        connected = self._client.is_connected()
        self._client.disconnect()
        if connected:
            self._closed.wait(1)

    def _wait_for_outbox(self, most: int) -> bool:
        while self._unsent > most:
            if self._client.failure or (self._give_up and time.monotonic() > self._give_up):
                return False
            self._room.wait(0.1)
        return True

    # The rest runs on paho's thread, where an exception ends the service.

    def _on_connect(self, client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            problem = f"the broker at {self._address} refused the connection: {reason}"
            if not self.connections and reason != "Server unavailable":
                raise ConnectionError(problem)
            self._tally.warn(("refused",), problem)
            return
        self._clock = self.clock(), time.monotonic()
        self.connections += 1
        client.subscribe([(topic, 1) for topic in self._topics])

    def _on_subscribe(self, *arguments: Any) -> None:
        for topic, reason in zip(self._topics, arguments[3], strict=True):
            if reason.is_failure:
                raise ConnectionError(f"the broker refused the subscription to {topic}")
        self._tally.connections.inc()
        self._tally.connected.set(1)
        log.info("connected to %s", self._address)

    def _on_connect_fail(self, *_: Any) -> None:
        error = sys.exc_info()[1]  # paho calls this while it handles the error
        if isinstance(error, ssl.SSLCertVerificationError) and not self.connections:
            # paho would swallow an exception from this callback.
            self._client.failure = ConnectionError(
                f"the broker at {self._address} is not trusted ({error.verify_message}); "
                "broker.ca_file names its authority"
            )
            return
        problem = f"cannot reach the broker at {self._address} ({error}); trying again"
        self._tally.warn(("unreachable",), problem)

    def _on_disconnect(self, *_: Any) -> None:
        was_connected, self._clock = self._clock[1] is not None, (self.clock(), None)
        self._tally.connected.set(0)
        self._closed.set()
        if self.receiving and was_connected:
            log.warning("lost the broker at %s; trying again", self._address)
        elif self.receiving:
            problem = f"{self._address} hung up; check broker.port, broker.tls and the certificates"
            self._tally.warn(("refused",), problem)

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        if not self.receiving:
            return  # unacknowledged, it waits at the broker for the next start
        size = len(message.payload) + _MESSAGE_OVERHEAD
        if self._bytes_in + size - self._bytes_out > INBOX_BYTES:
            self._tally.drop_messages("overflow", "messages arrive faster than they are repaired")
        else:
            self._bytes_in += size
            self._inbox.put(Message(message.topic, bytes(message.payload), self.clock()))
        client.ack(message.mid, message.qos)

    def _on_publish(self, *_: Any) -> None:
        with self._room:
            self._unsent -= 1
            if self._give_up:
                self._give_up = time.monotonic() + STOP_SECONDS
            self._room.notify_all()
