"""The spool, and how a new pipeline carries on from it."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from benchmarks.service_rig import EPOCH, Logger
from shmfast.service.cpsens import NANO, Packet, encode_packet
from shmfast.service.spool import FILE_NAME, Checkpoint, Spool, SpoolFullError

from helpers import DATA
from mqtt_helpers import NAMES, RATE, TRUTH, Gateway, in_order, metadata, packets
from strategies import given, settings, st

SETTINGS = {"input": "wait = 2\nbuffer = 60"}


def stored(spool):
    return [message for batch in spool.batches() for message in batch]


def test_a_checkpoint_lets_go_of_messages_and_ids_are_never_used_again(tmp_path):
    with closing(Spool(tmp_path, 10**6)) as spool:
        assert spool.write([("a", b"1"), ("b", b"2"), ("a", b"3")], None) == range(1, 4)
        spool.write([], Checkpoint({}, 4, [2]))
    with closing(Spool(tmp_path, 10**6)) as spool:
        assert spool.write([("c", b"")], None) == range(4, 5)
        assert [message[:3] for message in stored(spool)] == [(2, "b", b"2"), (4, "c", b"")]


def test_a_full_spool_takes_none_of_a_batch_until_it_has_room(tmp_path):
    spool, batch = Spool(tmp_path, 10**6), [("a", bytes(10**5))] * 6
    spool.write(batch, None)
    with pytest.raises(SpoolFullError):
        spool.write(batch, None)
    assert len(stored(spool)) == 6
    assert spool.write(batch, Checkpoint({}, 7, [])) == range(7, 13)
    assert spool.size < 10**6


def test_a_spool_is_refused_if_it_is_in_use_foreign_or_newer(tmp_path):
    with closing(Spool(tmp_path, 10**6)), pytest.raises(ValueError, match="another service"):
        Spool(tmp_path, 10**6)
    for change, message in ("user_version = 2", "later release"), ("application_id = 1", "other"):
        with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
            db.execute(f"PRAGMA {change}")
        with pytest.raises(ValueError, match=message):
            Spool(tmp_path, 10**6)
    (tmp_path / FILE_NAME).write_text("some text " * 100)
    with pytest.raises(ValueError, match="not a database"):
        Spool(tmp_path, 10**6)


def test_a_spool_of_version_1_carries_on(tmp_path):
    """It was left after 640 rows, with channel c dead from row 96 on, and 384 rows published."""
    (tmp_path / "state").mkdir()
    shutil.copy(DATA / "spool_v1.sqlite", tmp_path / "state" / FILE_NAME)
    gateway = Gateway(tmp_path, **SETTINGS).keep_a_spool()
    gateway.restart()
    result = gateway.finish()
    assert gateway.spool.client_id("another") == "shmfast0123456789abcdef"
    assert gateway.published.packets("c")[0][:2] == (1384, EPOCH + 384 * NANO // RATE)
    assert np.array_equal(np.delete(result, 2, 1), np.delete(TRUTH[384:640], 2, 1))
    assert np.isfinite(result).all()


@pytest.mark.parametrize("time", [0, EPOCH])
@pytest.mark.parametrize("block", [32, 50])
def test_after_a_checkpoint_nothing_comes_twice_and_fills_go_on(tmp_path, time, block):
    signal = TRUTH[:2400].copy()
    signal[96:, 2] = np.nan
    gateway = Gateway(tmp_path, output=f"block = {block}", **SETTINGS).keep_a_spool()
    for first in range(0, 2400, 800):
        gateway.send(
            packets(signal[first : first + 800], first, time=time and time + first * NANO // RATE)
        )
        gateway.wait(6)
        gateway.checkpoint()
        gateway.restart()
    result = gateway.finish()
    for name in NAMES:
        assert [p.counter for p in gateway.published.packets(name)] == list(range(0, 2400, block))
    assert gateway.total("corrected_samples") == 0
    gateway.assert_nothing_is_lost_or_made_up()

    uninterrupted = Gateway(tmp_path, **SETTINGS)
    uninterrupted.send(packets(signal))
    errors = [np.linalg.norm(r[:, 2] - TRUTH[:2400, 2]) for r in (result, uninterrupted.finish())]
    assert errors[0] < 1.02 * errors[1]


def test_the_spool_keeps_only_the_last_rows_the_metadata_and_packets_of_unknown_type(tmp_path):
    gateway, signal = Gateway(tmp_path, **SETTINGS).keep_a_spool(), TRUTH[:6400].copy()
    signal[8:, 2] = np.nan
    gateway.send([("in/a/metadata", metadata())] * 3)
    for first in range(0, 6400, 320):
        gateway.send(packets(signal[first : first + 320], first), 16)
        gateway.checkpoint()
    kept = stored(gateway.spool)
    assert [message.topic for message in kept[:2]] == ["in/a/metadata", "in/c/data"]
    assert len(kept) < 5 * (2 * gateway.pipeline.delay * RATE + 640) / 32 < len(gateway.sent)
    gateway.restart()
    gateway.send([("in/c/metadata", metadata())])
    gateway.finish()
    gateway.assert_nothing_is_lost_or_made_up()


def test_a_stop_does_not_fill_the_packets_that_are_on_their_way(tmp_path):
    gateway, messages = Gateway(tmp_path).keep_a_spool(), list(packets(TRUTH[:640]))
    gateway.send(messages[:62])
    gateway.finish()
    gateway.checkpoint()
    gateway.restart()
    gateway.send(messages[62:])
    gateway.finish()
    assert np.array_equal(in_order(gateway.published), TRUTH[:640])
    assert gateway.total("output_samples") == 6 * 640


LOGGERS = Logger((0, 1, 2), 7, 0.3, 100), Logger((3, 4), 10**12, 1.8, -100, size=50), Logger((5,))


@pytest.mark.slow
@settings(max_examples=4)
@given(st.integers(0, 10**6))
def test_kills_at_random_moments_never_turn_a_measured_sample_into_a_fill(tmp_path_factory, seed):
    gateway, rng = (
        Gateway(tmp_path_factory.mktemp("kills"), **SETTINGS).keep_a_spool(),
        np.random.default_rng(seed),
    )
    sent = [
        e for logger in LOGGERS for e in logger.packets(logger.record(TRUTH[:2000]), NAMES, RATE)
    ]

    def fate():
        if rng.random() < 0.4:
            gateway.checkpoint()
        if rng.random() < 0.08:
            gateway.restart()

    gateway.play([entry for entry in sent if entry[0] < 5 or rng.random() > 0.05], fate)
    gateway.finish()
    gateway.assert_nothing_is_lost_or_made_up()
    assert gateway.total("corrected_samples") == 0
    for name in NAMES:
        counters = {
            p.counter + n for p in gateway.published.packets(name) for n in range(len(p.samples))
        }
        assert len(counters) == max(counters) - min(counters) + 1


ANY_PACKET = st.tuples(
    st.sampled_from([0, 0, 0, 1, 3, 100]),
    st.sampled_from("abc"),
    st.integers(0, 250) | st.integers(0, 2**63 - 1),
    st.sampled_from([0, EPOCH, EPOCH + NANO // 3, EPOCH + 9 * NANO, 1]),
    st.integers(1, 40),
    st.sampled_from([None, None, None, None, "checkpoint", "restart", "finish"]),
)


def lose_nothing_of(folder, sent, timed):
    gateway = Gateway(folder, top="keep_flat = true", input="wait = 2\nbuffer = 8\ntype = 'float'")
    gateway.keep_a_spool()
    for n, (pause, name, counter, time, size, event) in enumerate(sent):
        stamp = time * timed and (time + counter % 1000 * NANO // RATE)
        packet = Packet(min(counter, 2**63 - 50), stamp, TRUTH[40 * n : 40 * n + size, 0])
        gateway.send([(f"in/{name}/data", encode_packet(packet))], pause)
        if event:
            getattr(gateway, event)()
        if event == "finish":
            gateway.checkpoint()
            gateway.restart()
    gateway.finish()
    gateway.spool.close()
    for name in "abc":
        out = [gateway.published.packets(name, step) for step in ("repaired", "corrected")]
        values = {
            pair for p in out[0] + out[1] for pair in enumerate(p.samples.tolist(), p.counter)
        }
        for n, (_, own, counter, _, size, _) in enumerate(sent):
            pairs = enumerate(TRUTH[40 * n : 40 * n + size, 0].tolist(), min(counter, 2**63 - 50))
            assert own != name or values >= set(pairs)


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(ANY_PACKET, min_size=10, max_size=50), st.booleans())
def test_any_packets_at_all_come_out(tmp_path_factory, sent, timed):
    lose_nothing_of(tmp_path_factory.mktemp("any"), sent, timed)


@pytest.mark.soak
@settings(max_examples=500)
@given(st.lists(ANY_PACKET, min_size=10, max_size=80), st.booleans())
def test_any_packets_at_all_come_out_at_length(tmp_path_factory, sent, timed):
    lose_nothing_of(tmp_path_factory.mktemp("any"), sent, timed)
