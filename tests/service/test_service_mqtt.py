"""`shmfast serve` as a process, against a real Mosquitto."""

import resource
import shutil
import signal as signals
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest

import shmfast
from benchmarks.service_rig import Logger, Mosquitto, Peer, Service, eventually, stop
from shmfast.cli import main
from shmfast.service import cpsens
from shmfast.service.broker import Connection, Subscriber
from shmfast.service.config import Broker
from shmfast.service.link import poll
from shmfast.service.metrics import Tally

from helpers import DATA, EXAMPLES
from mqtt_helpers import MODEL, NAMES, RATE, TRUTH, in_order, metadata, packets, write_config

pytestmark = pytest.mark.slow

RECEIVED = "shmfast_received_samples_total"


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
    broker.process.send_signal(signals.SIGCONT)
    broker.stop()


@pytest.fixture
def serve(started, tmp_path):
    def start(broker, **settings):
        service = started(Service(write_config(tmp_path, broker=broker, **settings)))
        service.wait_for("connected to")
        return service

    return start


def rows_from(peer, rows):
    eventually(lambda: len(in_order(peer.published)) >= rows)
    return in_order(peer.published)


def stop_after(service, samples):
    eventually(lambda: service.metric(RECEIVED) >= samples)
    service.stop()


def test_disorder_repeats_malformed_packets_and_a_dead_sensor(mosquitto, serve, started, tmp_path):
    service, peer = serve(mosquitto.table), started(Peer(mosquitto))
    signal, rng = TRUTH[:1024].copy(), np.random.default_rng(0)
    signal[400:, 2] = signal[64:96, 0] = signal[640:672] = np.nan
    good = list(packets(signal, first=10**12))
    jitter = np.argsort(np.arange(len(good)) + rng.uniform(0, 30, len(good)))
    malformed = [("in/a/data", b""), ("in/b/data", good[1][1][:-1]), ("in/c/metadata", b"{")]
    shuffled = [good[n] for n in jitter]
    peer.send(shuffled[:90] + malformed + shuffled[20:50] + shuffled[90:])

    eventually(lambda: service.metric(RECEIVED) == 32 * (len(good) + 30))
    assert service.metric("shmfast_dropped_messages_total", reason="malformed") == 3
    assert service.metric("shmfast_spool_bytes") > 32 * 4 * len(good)
    second = started(Service(tmp_path / "gateway.toml", "second.log"))
    assert second.process.wait(120) == 1
    assert "another service is using" in second.log
    service.stop()
    stream = shmfast.Stream(tmp_path / "linear.safetensors")
    expected = np.concatenate([stream.push(signal).data, stream.finish().data])
    np.testing.assert_allclose(rows_from(peer, 1024), expected, atol=1e-6 * np.abs(TRUTH).max())
    assert np.array_equal(in_order(peer.published, "filled"), np.isnan(signal))


def test_a_silent_channel_is_filled_and_later_corrected(mosquitto, serve, started):
    service, peer = serve(mosquitto.table, input="wait = 0.2"), started(Peer(mosquitto))
    signal, hour_ago = TRUTH[:3000].copy(), time.time_ns() - 3800 * cpsens.NANO
    signal[:, 5] = np.nan
    peer.send(packets(signal, time=hour_ago))
    rows_from(peer, 128)
    peer.send(packets(TRUTH[:64], time=hour_ago))
    eventually(lambda: len(peer.published.packets("f", "corrected")) == 2)
    assert np.array_equal(peer.published.by_counter("f", 0, 64, "corrected"), TRUTH[:64, 5])
    assert service.metric("shmfast_corrected_samples_total", reason="late") == 64
    assert 3600 < service.metric("shmfast_lag_seconds") < 4000
    assert -4000 < service.metric("shmfast_clock_offset_seconds", channel="a") < -3600


def test_a_frozen_broker_makes_no_sample_late(mosquitto, serve, started):
    """With the network, whose delay is too short to hide a late sample."""
    service, peer = serve(mosquitto.table, model=MODEL, input="wait = 4"), started(Peer(mosquitto))
    messages = list(packets(TRUTH[:4800]))
    peer.send(messages[:600])
    rows_from(peer, 32)
    peer.send(ahead := [m for m in messages[600:] if m[0] != "in/c/data"])
    eventually(lambda: service.metric(RECEIVED) == 32 * (600 + len(ahead)))
    mosquitto.process.send_signal(signals.SIGSTOP)
    time.sleep(12)
    mosquitto.process.send_signal(signals.SIGCONT)
    time.sleep(1)
    peer.send(m for m in messages[600:] if m[0] == "in/c/data")
    stop_after(service, 6 * 4800)
    assert np.array_equal(rows_from(peer, 4800), TRUTH[:4800])


def test_a_reload_loses_nothing_and_bad_settings_are_not_taken(mosquitto, serve, started, tmp_path):
    service, peer = serve(mosquitto.table, input="wait = 1"), started(Peer(mosquitto))
    messages, good = list(packets(TRUTH[:4800])), {"broker": mosquitto.table, "input": "wait = 1"}
    peer.send(messages[:602])
    rows_from(peer, 32)
    peer.send([("in/a/metadata", metadata())])
    eventually(lambda: len(peer.published["shmfast/a/repaired/metadata"]) > 1)
    refused, slower = mosquitto.table + "tls = true", {"model": DATA / "tfgformer_v1.safetensors"}
    for n, bad in enumerate(
        [{"input": "wait = -1"}, {"model": "absent"}, {"broker": refused}, slower]
    ):
        write_config(tmp_path, **good | bad)
        service.process.send_signal(signals.SIGHUP)
        service.wait_for("kept the old settings", n + 1)
    renamed = {
        "broker": mosquitto.table + "username = 'new'",
        "diagnosis": "period = 600",
    }
    write_config(tmp_path, model=MODEL, output="block = 16", **good | renamed)
    service.process.send_signal(signals.SIGHUP)
    peer.send(messages[602:])
    service.wait_for("reloaded")
    service.wait_for("connected to", 2)
    eventually(lambda: np.isfinite(peer.published.by_counter("f", 3000, 1)))
    assert service.metric("shmfast_reloads_total", result="refused") == 4
    service.stop()
    for name, sent in zip(NAMES, TRUTH[:4800].T, strict=True):
        steps = [
            lambda step=step, name=name: peer.published.by_counter(name, 0, 4800, step)
            for step in ("repaired", "corrected")
        ]
        eventually(
            lambda steps=steps, sent=sent: ((steps[0]() == sent) | (steps[1]() == sent)).all()
        )
    assert len(peer.published.packets("a")[-1].samples) == 16


def test_a_reload_that_moves_a_channel_first_publishes_its_samples(
    mosquitto, serve, started, tmp_path
):
    service, peer = serve(mosquitto.table), started(Peer(mosquitto))
    peer.send(packets(TRUTH[:320]))
    eventually(lambda: service.metric(RECEIVED) == 6 * 320)
    channels = "\n".join(f"{name} = 'in/{name.replace('c', 'moved')}'" for name in NAMES)
    write_config(tmp_path, broker=mosquitto.table, channels=channels)
    service.process.send_signal(signals.SIGHUP)
    service.wait_for("connected to", 2)
    peer.send((topic.replace("/c/", "/moved/"), p) for topic, p in packets(TRUTH[320:640], 320))
    stop_after(service, 6 * 640)
    assert np.array_equal(rows_from(peer, 640), TRUTH[:640])


@pytest.mark.parametrize("cause", ["limit", "disk"])
def test_a_full_spool_leaves_messages_with_the_broker(mosquitto, serve, started, cause):
    settings = {"spool": "limit = 1", "input": "buffer = 6000"} if cause == "limit" else {}
    service, peer = serve(mosquitto.table, **settings), started(Peer(mosquitto))
    signal, most = np.resize(TRUTH, (60_000, 6)), resource.RLIM_INFINITY
    signal[1000:, 2] = np.nan
    if cause == "disk":
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (2000, most))
    peer.send(packets(signal, size=1000))
    service.wait_for("the spool takes no more")
    if cause == "disk":
        assert service.metric("shmfast_spool_full") == 1
        assert service.metric(RECEIVED) == 0
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (most, most))
    stop_after(service, 301_000)
    result = rows_from(peer, 60_000)
    assert np.array_equal(np.where(np.isnan(signal), np.nan, result), signal, equal_nan=True)


def test_output_that_the_broker_refuses_is_kept(started, tmp_path):
    rules = tmp_path / "rules"
    rules.write_text("topic readwrite in/#\ntopic read shmfast/#\n")
    broker = started(Mosquitto(tmp_path, "allow_anonymous true", f"acl_file {rules}"))
    service = started(Service(write_config(tmp_path, broker=broker.table, input="wait = 0.2")))
    service.wait_for("connected to")
    peer = started(Peer(broker))
    peer.send(packets(TRUTH[:3200]))
    service.wait_for("the broker refuses messages on shmfast/")
    rules.write_text("topic readwrite #\n")
    broker.process.send_signal(signals.SIGHUP)
    stop_after(service, 6 * 3200)
    eventually(lambda: np.array_equal(peer.published.by_counter("a", 0, 3200), TRUTH[:3200, 0]))


def test_a_settings_file_from_0_2_0_runs_the_replay(mosquitto, started, tmp_path, monkeypatch):
    """With other ports and a shorter period. The broker is down at first."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    shutil.copy(MODEL, tmp_path)
    (config := tmp_path / "service" / "gateway.toml").parent.mkdir()
    text = (DATA / "gateway_0.2.0.toml").read_text().replace('host = "localhost"', mosquitto.table)
    config.write_text(text + "[metrics]\nport = 0\n[diagnosis]\nperiod = 600\n")
    mosquitto.stop()
    service = started(Service(config))
    service.wait_for("cannot reach the broker")
    mosquitto.start()
    service.wait_for("connected to")
    peer = started(Peer(mosquitto, topic="cpsens/palisaden/shmfast/#"))
    np.save(tmp_path / "in.npy", TRUTH[:12_000])
    replay = [sys.executable, EXAMPLES / "service" / "replay.py", config, tmp_path / "in.npy"]
    subprocess.run([*replay, "--speed", "inf", "--samples", "500"], check=True)
    stop_after(service, 6 * 12_000)
    blocks = peer.published["cpsens/palisaden/shmfast/ch2/acc/repaired/data"]
    (verdict,) = eventually(lambda: peer.published["cpsens/palisaden/shmfast/ch2/acc/diagnosis"])
    assert b'"label": "normal"' in verdict
    samples = np.concatenate([cpsens.decode_packet(block).samples for block in blocks])
    assert np.array_equal(samples, TRUTH[:12_000, 1])
    assert list(tmp_path.glob("shmfast/gateway-*/spool.sqlite"))


def test_check_tries_the_broker_and_the_sensors_metadata(mosquitto, started, tmp_path, capsys):
    check, peer = (
        ["serve", "--check", str(write_config(tmp_path, broker=mosquitto.table))],
        started(Peer(mosquitto)),
    )
    peer.send([("in/a/metadata", metadata())], retain=True)
    assert main(check) == 0
    assert "a: no data in 2 s; its metadata fits\n" in capsys.readouterr().out
    peer.send([("in/b/metadata", metadata(rate=100))], retain=True)
    assert main(check) == 1
    assert "channel 'b' is at 100 Hz" in capsys.readouterr().err
    mosquitto.stop()
    assert main(check) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot reach the broker" in line
    assert not (tmp_path / "state").exists()


def test_a_backlog_stays_with_the_broker_while_the_output_flows(mosquitto, started):
    def connect():
        connection = Connection(Broker(host="127.0.0.1", port=mosquitto.port), "x", ["in"], Tally())
        eventually(
            lambda: (
                connection.poll(0)
                or connection.subscriber.inbox
                or connection.subscriber.is_subscribed
            )
        )
        return connection

    connect().close()
    started(Peer(mosquitto)).send(("in", b"%d" % n) for n in range(3500))
    connection, received = connect(), []
    while len(received) < 3500:
        connection.publish("out", b"")
        connection.drain()
        inbox = connection.subscriber.inbox
        assert len(inbox) <= 1000
        received += [int(message.payload) for message in inbox[:100]]
        connection.subscriber.acknowledge(len(inbox[:100]))
    assert received == list(range(3500))


def test_a_full_inbox_keeps_the_connection_and_a_dead_broker_does_not(
    mosquitto, started, monkeypatch
):
    monkeypatch.setattr("shmfast.service.mqtt_client._KEEPALIVE_SECONDS", 4)
    link = Subscriber(Broker(host="127.0.0.1", port=mosquitto.port), "x", ["in"], Tally())
    peer = started(Peer(mosquitto))
    eventually(lambda: poll([link], 0) or link.is_subscribed)
    peer.send([("in", b"")] * 1000)
    eventually(lambda: poll([link], 0) or link.is_full)
    until = time.monotonic() + 9
    eventually(lambda: poll([link], 0) or time.monotonic() > until)
    link.acknowledge(1000)
    eventually(lambda: poll([link], 0) or link.last_heard > until)
    assert link.connections == 1
    mosquitto.process.send_signal(signals.SIGSTOP)
    eventually(lambda: poll([link], 0) or not link.is_connected)
    mosquitto.process.send_signal(signals.SIGCONT)
    eventually(lambda: poll([link], 0) or link.is_subscribed)


def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1():
    """A stand-in that only answers the greeting."""
    versions = []

    def answer(server):
        while 4 not in versions:
            link, _ = server.accept()
            versions.append(link.recv(1000)[8])
            link.sendall(bytes([0x20, 2, 0, versions[-1] != 4]))
        link.recv(1000)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=[server], daemon=True).start()
        broker = Broker(host="127.0.0.1", port=server.getsockname()[1])
        link = Subscriber(broker, "name", ["in"], Tally())
        eventually(lambda: poll([link], 0) or link.connections)
    assert versions == [5, 4]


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
def test_a_wrong_password_or_authority_is_one_line(guarded, tmp_path, capsys, settings, message):
    assert (
        main(["serve", "--check", str(write_config(tmp_path, broker=guarded.table + settings))])
        == 1
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("kills", [4, pytest.param(100, marks=pytest.mark.soak)])
def test_kills_and_a_broker_that_restarts_and_freezes(mosquitto, started, tmp_path, kills):
    """Two loggers, one with a dead channel, send up to the moment of each kill and after it."""
    rng, peer = np.random.default_rng(kills), started(Peer(mosquitto))
    config = write_config(tmp_path, broker=mosquitto.table, input="wait = 0.2\nbuffer = 120")
    loggers = (
        Logger((0, 1, 2), 7, 0.3, 100, size=100),
        Logger((3, 4, 5), 10**12, 1.8, -100, size=64),
    )
    signal, sent = np.resize(TRUTH, (1000 * kills, 6)), []
    recorded = [logger.record(signal) for logger in loggers]
    recorded[0][500:, 1] = np.nan
    for logger, own in zip(loggers, recorded, strict=True):
        sent += logger.packets(own, NAMES, RATE)
    sent = [(topic, cpsens.encode_packet(p)) for _, topic, p in sorted(sent, key=lambda e: e[0])]
    pieces = iter(np.array_split(np.arange(len(sent)), 11 * kills))

    def send_more():
        eventually(peer.client.is_connected)
        peer.send(sent[n] for n in next(pieces, []))

    for kill in range(kills):
        service = started(Service(config))
        # Every tenth dies as it reads its spool, and the others at work.
        service.wait_for("repairing" if kill % 10 == 9 else "connected to")
        for moment in range(rng.integers(3, 18) * (kill % 10 != 9)):
            send_more()
            time.sleep(rng.uniform(0, 0.2))
            if moment == 1 and kill % 8 == 1:
                mosquitto.stop()
                mosquitto.start()
                service.wait_for("connected to", 2)
                time.sleep(1.5)
            if moment == 1 and kill % 8 == 2:
                mosquitto.process.send_signal(signals.SIGSTOP)
                time.sleep(40 if kill == 50 else rng.uniform(0.5, 2))
                mosquitto.process.send_signal(signals.SIGCONT)
        send_more()
        time.sleep(rng.uniform(0, 0.1))
        assert service.process.poll() is None, service.log
        service.process.kill()
        service.process.wait()
        send_more()
    peer.send(sent[n] for piece in pieces for n in piece)
    peer.send([("in/a/data", b"the end")])
    service = started(Service(config))
    eventually(lambda: peer.published["shmfast/a/rejected/data"])
    service.stop()
    peer.send([("shmfast/the end", b"")])
    eventually(lambda: peer.published["shmfast/the end"])

    twice = corrected = 0
    for logger, own in zip(loggers, recorded, strict=True):
        for column, values in zip(logger.columns, own.T, strict=True):
            repaired, late = (
                peer.published.by_counter(NAMES[column], logger.counter, len(values), step)
                for step in ("repaired", "corrected")
            )
            measured = np.isfinite(values)
            assert np.array_equal(
                np.where(np.isnan(late), repaired, late)[measured], values[measured]
            )
            assert np.isfinite(repaired[:-200]).all()
            blocks = [packet.counter for packet in peer.published.packets(NAMES[column])]
            twice += len(blocks) - len(set(blocks))
            corrected += np.count_nonzero(repaired[measured] != values[measured])
    print(f"{len(sent)} packets, {twice} blocks twice, {corrected} samples only as corrections")
