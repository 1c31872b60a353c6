"""One connection to the broker, which reconnects for as long as it takes. It has no thread."""

from __future__ import annotations

import select
import socket
import ssl
import time
from collections.abc import Sequence
from typing import Any

from paho.mqtt.client import Client, ConnectFlags
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from shmfast.service.config import Broker
from shmfast.service.metrics import Tally
from shmfast.service.mqtt_client import new_client

_LONGEST_PAUSE = 4  # seconds between attempts
_PASSING_REFUSALS = ("Server unavailable", "Server busy", "Unsupported protocol version")


class Link:
    """A subclass adds paho's callbacks, whose exceptions come out of `poll`.

    What no reconnection would cure is a ConnectionError.
    """

    def __init__(self, broker: Broker, client_id: str, lasting: bool, tally: Tally) -> None:
        self._settings, self._tally = (broker, client_id, lasting), tally
        self.connections = 0
        self.is_connected = self._is_open = False
        self.problem = ""  # why the last attempt to connect failed
        self._refusal = ""
        self._next_attempt, self._pause = 0.0, 1.0
        self._use(mqtt5=True)
        self.address = f"{self.client.host}:{self.client.port}"

    @property
    def wants_input(self) -> bool:
        return True

    def write(self) -> None:
        if self.client.want_write():
            # paho writes one message at a time. This has them leave together, and at once.
            self._set_no_delay(False)
            self.client.loop_write()
            self._set_no_delay(True)

    def read(self) -> None:
        self.client.loop_read()

    def keep_alive(self) -> None:
        self.client.loop_misc()

    def close(self) -> None:
        self._is_open = False
        self.client.disconnect()
        self.client.loop_write()

    def connect_if_due(self) -> None:
        if self.client.socket() or time.monotonic() < self._next_attempt:
            return
        try:
            self._is_open = True
            self.client.reconnect()
        except OSError as error:
            if isinstance(error, ssl.SSLCertVerificationError) and not self.connections:
                raise ConnectionError(
                    f"the broker at {self.address} is not trusted ({error.verify_message}); "
                    "broker.ca_file names its authority"
                ) from None
            self._failed("unreachable", f"cannot reach the broker at {self.address} ({error})")
        self._next_attempt = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _use(self, mqtt5: bool) -> None:
        # With no window of paho's own, as the publisher keeps to the broker's.
        self.client = client = new_client(*self._settings, mqtt5=mqtt5, window=0)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_socket_register_write = lambda *_: None  # so that it writes only when told to

    def _connected(self, session_present: bool, offer: Any) -> None:
        """`offer` has the broker's MQTT 5 properties."""

    def _lost(self) -> None:
        """The connection was up, and is no longer."""

    def _failed(self, kind: str, problem: str) -> None:
        self.problem = problem
        self._tally.warn((kind,), f"{problem}; trying again")

    def _set_no_delay(self, value: bool) -> None:
        if isinstance(own := self.client.socket(), socket.socket):
            own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, value)

    def _on_connect(
        self, _: Client, __: Any, flags: ConnectFlags, reason: ReasonCode, offer: Any
    ) -> None:
        if reason.is_failure:
            self._refusal = f"the broker at {self.address} refused the connection: {reason}"
            if not self.connections and str(reason) not in _PASSING_REFUSALS:
                raise ConnectionError(self._refusal)
            return
        self.is_connected, self.problem, self._pause = True, "", 1.0
        self.connections += 1
        self._connected(flags.session_present, offer)

    def _on_disconnect(self, client: Client, *_: Any) -> None:
        was_connected, self.is_connected = self.is_connected, False
        refusal, self._refusal = self._refusal, ""
        if not self._is_open:  # it was closed on purpose, or paho reports its loss again
            return
        self._is_open = False
        if was_connected:
            self._lost()
            return
        was_mqtt5 = client.protocol == MQTTProtocolVersion.MQTTv5
        if not self.connections:  # an older broker refuses MQTT 5, or just hangs up
            self._use(mqtt5=not was_mqtt5)
        if was_mqtt5 and not self.connections:
            self._next_attempt = 0
        else:
            hung_up = f"{self.address} hung up; check broker.port, broker.tls and the certificates"
            self._failed("refused", refusal or hung_up)


def poll(links: Sequence[Link], timeout: float) -> None:
    """Send and receive what can be, after waiting at most `timeout` seconds for that."""
    for link in links:
        link.connect_if_due()
        link.write()
    sockets = {own: link for link in links if (own := link.client.socket())}
    reading = [own for own, link in sockets.items() if link.wants_input]
    writing = [own for own, link in sockets.items() if link.client.want_write()]
    decrypted = [own for own in reading if isinstance(own, ssl.SSLSocket) and own.pending()]
    for own in decrypted or select.select(reading, writing, [], timeout)[0]:
        sockets[own].read()
    for link in links:
        link.keep_alive()
