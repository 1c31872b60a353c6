"""paho's client, set up from the settings file."""

from __future__ import annotations

import ssl
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from shmfast.service.config import Broker

# How many unacknowledged messages an MQTT 5 broker may send. They are written to disk together.
RECEIVE_WINDOW = 1000
SEND_WINDOW = 20  # for a broker that states none

_KEEPALIVE_SECONDS = 30
_FOREVER = 0xFFFFFFFF


def new_client(
    broker: Broker,
    client_id: str = "",
    lasting: bool = False,
    mqtt5: bool = True,
    window: int = SEND_WINDOW,
) -> Client:
    """The broker keeps a `lasting` session, with its messages, while the client is away."""
    port = broker.port or (8883 if broker.encrypted else 1883)
    if mqtt5:
        client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTProtocolVersion.MQTTv5)
        wishes = Properties(PacketTypes.CONNECT)
        wishes.ReceiveMaximum = RECEIVE_WINDOW
        wishes.SessionExpiryInterval = _FOREVER if lasting else 0
        session: dict[str, Any] = {"clean_start": not lasting, "properties": wishes}
    else:
        client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=not lasting)
        session = {}
    client.max_inflight_messages_set(window)
    if broker.encrypted:
        client.tls_set_context(_tls_context(broker))
    if broker.username:
        stored = broker.password_file and broker.password_file.read_text().rstrip("\r\n")
        client.username_pw_set(broker.username, stored or broker.password)
    client.connect_async(broker.host, port, _KEEPALIVE_SECONDS, **session)
    return client


def _tls_context(broker: Broker) -> ssl.SSLContext:
    path = broker.ca_file
    try:
        context = ssl.create_default_context(cafile=path)
        if path := broker.cert_file:
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(path, broker.key_file, password="")
    except OSError as error:
        with_key = path == broker.cert_file and broker.key_file
        key = f" and its key {broker.key_file}" if with_key else ""
        raise ValueError(f"cannot use the certificate {path}{key}: {error.strerror}") from None
    return context
