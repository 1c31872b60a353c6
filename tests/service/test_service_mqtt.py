"""`shmfast serve` as a process, against a real Mosquitto."""

import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest

from shmfast.repairing.stream import Stream
from shmfast.service import broker as broker_module
from shmfast.service.config import Broker
from shmfast.service.metrics import Tally

from helpers import DATA, EXAMPLES
from mqtt_helpers import (
    MODEL,
    NAMES,
    TRUTH,
    Mosquitto,
    Peer,
    Service,
    eventually,
    packets,
    stop,
    write_config,
)

pytestmark = pytest.mark.slow

# So long that nothing is late however busy the machine is; SIGTERM then releases what is held.
PATIENT = "wait = 100"


@pytest.fixture
def started():
    """Stops whatever it is given at the end of the test."""
    with ExitStack() as stack:

        def keep(thing):
            stack.callback(*([stop, thing.process] if hasattr(thing, "process") else [thing.stop]))
            return thing

        yield keep


@pytest.fixture
def mosquitto(tmp_path):
    broker = Mosquitto(tmp_path)
    yield broker
    broker.stop()


@pytest.fixture
def serve(started, tmp_path):
    def start(broker, **tables):
        service = started(Service(write_config(tmp_path, broker, **tables)))
        service.wait_for("connected to")
        return service

    return start


def repaired(signal):
    stream = Stream(MODEL)
    return np.concatenate([stream.push(signal).data, stream.finish().data])


def stop_after(service, samples):
    eventually(lambda: service.metric("shmfast_received_samples_total") >= samples)
    service.stop()


def test_disorder_repeats_malformed_packets_and_a_dead_sensor(mosquitto, serve, started):
    service, peer = serve(mosquitto.table, input=PATIENT), started(Peer(mosquitto))
    signal, rng = TRUTH[:1024].copy(), np.random.default_rng(0)
    signal[400:, 2] = signal[64:96, 0] = signal[640:672] = np.nan
    good = list(packets(signal, first=10**12))
    jitter = np.argsort(np.arange(len(good)) + rng.uniform(0, 30, len(good)))
    malformed = [("in/a/data", b""), ("in/b/data", good[1][1][:-1]), ("in/c/metadata", b"{")]
    shuffled = [good[n] for n in jitter]
    peer.send(shuffled[:90] + malformed + shuffled[20:50] + shuffled[90:])

    samples = 32 * (len(good) + 30)
    eventually(lambda: service.metric("shmfast_received_samples_total") == samples)
    assert service.metric("shmfast_dropped_messages_total", reason="malformed") == 3
    service.stop()
    assert np.array_equal(peer.signal(1024), repaired(signal))
    assert np.array_equal(peer.published.signal("filled"), np.isnan(signal))


def test_late_and_repeated_packets_are_counted(mosquitto, serve, started):
    service = serve(mosquitto.table, input="wait = 0.2", output="block = 8")
    peer, signal = started(Peer(mosquitto)), TRUTH[:320].copy()
    signal[:, 5] = np.nan
    peer.send(packets(signal, size=4))
    peer.signal(128)
    late = [message for message in packets(TRUTH[:32], size=4) if message[0] == "in/f/data"]
    before = service.metric("shmfast_dropped_samples_total", reason="repeated")
    peer.send([*late, next(packets(signal, size=4))])
    eventually(lambda: service.metric("shmfast_dropped_samples_total", channel="f") == 32)
    assert service.metric("shmfast_dropped_samples_total", channel="f", reason="late") == 32
    eventually(lambda: service.metric("shmfast_dropped_samples_total", reason="repeated") > before)
    assert service.metric("shmfast_output_samples_total", channel="f", state="filled") >= 128


def test_a_broker_restart_and_a_counter_restart(mosquitto, serve, started):
    service, peer = serve(mosquitto.table, input=PATIENT), started(Peer(mosquitto))
    before, after = TRUTH[:640].copy(), TRUTH[1000:1320]
    before[:, 3] = np.nan
    messages = [*packets(before, first=5000), *packets(after)]
    peer.send(messages[:52])  # in the middle of a row
    mosquitto.stop()
    service.wait_for("lost the broker")
    assert service.metric("shmfast_connected") == 0
    mosquitto.start()
    service.wait_for("connected to", times=2)
    eventually(peer.client.is_connected)
    peer.send(messages[52:])
    eventually(lambda: service.metric("shmfast_queued_messages", direction="in") == 0)
    eventually(lambda: service.metric("shmfast_received_samples_total", channel="d") == 320)
    stop_after(service, 32 * len(messages))
    assert np.array_equal(peer.signal(960), np.concatenate([repaired(before), after]))


def test_what_is_sent_while_the_service_is_down_waits_for_it(mosquitto, serve, started):
    service, peer = serve(mosquitto.table, input=PATIENT), started(Peer(mosquitto))
    peer.send(packets(TRUTH[:320]))
    stop_after(service, 320 * 6)
    peer.send(packets(TRUTH[320:640], first=320))
    stop_after(serve(mosquitto.table, input=PATIENT), 320 * 6)
    assert np.array_equal(peer.signal(640), TRUTH[:640])


def test_a_replay_that_starts_with_the_broker_down(mosquitto, started, tmp_path):
    mosquitto.stop()
    config = write_config(tmp_path, mosquitto.table, input=PATIENT)
    service = started(Service(config))
    service.wait_for("cannot reach the broker")
    mosquitto.start()
    service.wait_for("connected to")
    peer, signal = started(Peer(mosquitto)), TRUTH[:500].copy()
    signal[100:300, 1] = np.nan
    np.save(tmp_path / "in.npy", signal)
    replay = [sys.executable, EXAMPLES / "service" / "replay.py", config, tmp_path / "in.npy"]
    subprocess.run([*replay, "--speed", "inf"], check=True)
    stop_after(service, 6 * 500 - 5 * 32)
    assert np.array_equal(peer.signal(500), repaired(signal))


@pytest.fixture
def guarded(tmp_path):
    """A broker that needs TLS, a client certificate and a password."""
    key, certificate, passwords = (tmp_path / name for name in ("key.pem", "cert.pem", "passwords"))
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "gateway", "sesame"], check=True)
    (tmp_path / "secret").write_text("sesame\n")
    broker = Mosquitto(
        tmp_path,
        *(f"cafile {certificate}", f"certfile {certificate}", f"keyfile {key}"),
        *("require_certificate true", f"password_file {passwords}"),
    )
    broker.table += "cert_file = 'cert.pem'\nkey_file = 'key.pem'\nusername = 'gateway'\n"
    yield broker
    broker.stop()


def test_tls_and_credentials(guarded, serve):
    service = serve(guarded.table + "ca_file = 'cert.pem'\npassword_file = 'secret'")
    service.stop()
    assert "sesame" not in service.log


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("ca_file = 'cert.pem'\npassword = 'wrong'", "refused the connection: Not authorized"),
        ("password = 'sesame'", "is not trusted (self"),
    ],
)
def test_a_wrong_password_or_authority_ends_it(guarded, started, tmp_path, settings, message):
    service = started(Service(write_config(tmp_path, guarded.table + settings)))
    assert service.process.wait(60) == 1
    assert message in service.log.splitlines()[-1]
    assert "Traceback" not in service.log


def test_both_queues_are_bounded_and_count_what_they_drop(mosquitto, started, monkeypatch):
    for name, value in {"INBOX_BYTES": 10_000, "OUTBOX_MESSAGES": 5, "STOP_SECONDS": 0.1}.items():
        monkeypatch.setattr(broker_module, name, value)
    tally = Tally()
    value = tally.registry.get_sample_value
    connection = broker_module.Connection(Broker("127.0.0.1", mosquitto.port), "x", ["in"], tally)
    connection.open()
    eventually(lambda: value("shmfast_connected"))
    started(Peer(mosquitto)).send([("in", bytes(744))] * 25)
    eventually(lambda: value("shmfast_dropped_messages_total", {"reason": "overflow"}) == 15)
    assert len(list(iter(lambda: connection.receive(0), None))) == 10

    mosquitto.stop()
    eventually(lambda: not value("shmfast_connected"))
    stood = connection.clock()
    connection.stop_receiving()
    for _ in range(8):
        connection.publish("out", b"")
    assert value("shmfast_queued_messages", {"direction": "out"}) == 5
    connection.close()
    assert value("shmfast_dropped_messages_total", {"reason": "unsent"}) == 8
    assert connection.clock() == stood


@pytest.mark.soak
def test_a_day_at_full_speed_leaves_memory_flat(mosquitto, serve, started):
    """Each hour loses, repeats, reorders and garbles packets; one sensor dies for half of it."""
    hat = f"model = '{DATA / 'hat_v1.safetensors'}'"
    service = serve(mosquitto.table, input="wait = 30", output="block = 128", diagnosis=hat)
    peer, rng = started(Peer(mosquitto)), np.random.default_rng(0)
    hour = np.resize(TRUTH, (72_000, 6))
    sent, memory, topics = Counter(), [], Counter()
    peer.client.on_message = lambda _, __, message: topics.update([message.topic])
    for n in range(24):
        signal = hour + np.float32(n / 1000)
        signal[36_000:, n % 6] = np.nan
        kept = [m for m in packets(signal, 72_000 * (n % 12), size=100) if rng.random() > 0.01]
        again = [message for message in kept if rng.random() < 0.01]
        order = np.argsort(np.arange(len(kept)) + rng.uniform(0, 12, len(kept)))
        messages = [kept[i] for i in order]
        for message in again:
            messages.insert(messages.index(message) + 1, message)
        peer.send([*messages[:100], ("in/a/data", b"garbled"), *messages[100:]])
        sent.update(new=100 * len(kept), repeated=100 * len(again))
        eventually(lambda: service.metric("shmfast_received_samples_total") == sent.total(), 600)
        memory.append(service.metric("process_resident_memory_bytes") / 1e6)

    def total(name, **labels):
        return service.metric(f"shmfast_{name}_total", **labels)

    eventually(lambda: total("dropped_samples") >= sent["repeated"], 600)
    eventually(lambda: total("diagnoses") == 24 * 6, 600)
    assert total("dropped_samples", reason="repeated") == total("dropped_samples")
    assert total("dropped_samples") == sent["repeated"]
    assert (total("dropped_messages"), total("counter_restarts"), total("failures")) == (24, 1, 0)
    service.stop()
    eventually(lambda: all(topics[f"shmfast/{name}/repaired/data"] == 13_500 for name in NAMES))
    print("MB at the end of each hour:", *np.round(memory, 1))
    assert max(memory[12:]) < max(memory[2:12]) + 5
