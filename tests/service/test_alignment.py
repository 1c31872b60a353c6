"""Packets in any order and from several clocks, on a simulated one: 6 channels at 20 Hz."""

from functools import cache

import numpy as np
import pytest

from benchmarks.service_rig import EPOCH, Logger
from shmfast.service.cpsens import NANO, Packet, encode_packet

from mqtt_helpers import NAMES, RATE, TRUTH, Gateway, in_order, packets
from strategies import given, settings, st

ONE_LOGGER = (Logger(range(6)),)
FOUR_LOGGERS = (
    Logger((0, 1), counter=7, start=0.3, ppm=100),
    Logger((2,), counter=10**12, start=1.8, ppm=-100, size=50),
    Logger((3, 4), counter=10, start=0.0, ppm=40),
    Logger((5,), counter=0, start=2.55, ppm=-60, size=20),
)
DEAD, DIES = 1, 320  # the channel, and its last sample
ROWS = 4000


@pytest.fixture
def gateway(tmp_path):
    return Gateway(tmp_path, input="wait = 2\nbuffer = 60\ntype = 'float'")


def live(signal, first=0, size=20, time=0, at=0):
    """One logger's packets, each with the second in which it is sent."""
    for row in range(0, len(signal), size):
        for name, samples in zip(NAMES, signal[row : row + size].T, strict=True):
            if np.isfinite(samples).any():
                packet = Packet(first + row, time and time + row * NANO // RATE, samples)
                yield at + (row + size) / RATE, f"in/{name}/data", packet


def without(signal, *columns, rows=slice(None)):
    signal = signal.copy()
    signal[rows, columns] = np.nan
    return signal


@cache
def recorded(logger):
    return logger.record(TRUTH[:ROWS])


def sent_by(loggers):
    """With one channel that dies."""
    for seed, logger in enumerate(loggers):
        dead = [n for n, column in enumerate(logger.columns) if column == DEAD]
        signal = without(recorded(logger), *dead, rows=slice(DIES, None))
        yield from logger.packets(signal, NAMES, RATE, seed)


def dead_error(gateway, logger, rows=slice(DIES, ROWS - 200)):
    truth = recorded(logger)[:, list(logger.columns).index(DEAD)]
    fills = gateway.published.by_counter(NAMES[DEAD], logger.counter, len(truth))
    return np.linalg.norm((fills - truth)[rows]) / np.linalg.norm(truth[rows])


@pytest.fixture(scope="module")
def one_counter(tmp_path_factory):
    """A gateway that has had one logger's packets."""
    gateway = Gateway(tmp_path_factory.mktemp("one"))
    gateway.send((topic, encode_packet(packet)) for _, topic, packet in sent_by(ONE_LOGGER))
    gateway.finish()
    return gateway


def assert_as_good_as_one_counter(gateway, one_counter, rows=slice(DIES, ROWS - 200)):
    gateway.finish()
    gateway.assert_nothing_is_lost_or_made_up()
    error = dead_error(gateway, FOUR_LOGGERS[0], rows)
    assert error < 1.1 * dead_error(one_counter, ONE_LOGGER[0], rows)


@pytest.mark.parametrize("jitter", [0, 0.005])
def test_four_loggers_fill_a_dead_channel_as_well_as_one(gateway, one_counter, jitter):
    gateway.play(sent_by(logger._replace(jitter=jitter) for logger in FOUR_LOGGERS))
    assert_as_good_as_one_counter(gateway, one_counter)
    assert gateway.total("corrected_samples") == 0


def test_each_channel_keeps_its_counter_and_clock(gateway):
    sent = list(sent_by(FOUR_LOGGERS))
    gateway.play(sent)
    gateway.finish()
    stamps = {(topic[3], *packet[:2]) for _, topic, packet in sent if topic[3] in "adf"}
    out = {(name, *p[:2]) for name in "adf" for p in gateway.published.packets(name)}
    assert {stamp for stamp in out if stamp[0] == "a"} <= stamps
    # The dead channel follows the live one of its logger.
    alive, dead = ([p[:2] for p in gateway.published.packets(name)] for name in "ab")
    np.testing.assert_allclose(np.array(dead)[: len(alive)] - alive, 0, atol=1e5)
    assert [counter for counter, _ in dead[: len(alive)]] == [counter for counter, _ in alive]


@pytest.mark.parametrize("seconds", [4, -3600, 10**8])
@pytest.mark.parametrize("names", ["ab", "de", "abcdef"])
def test_a_clock_that_steps_away_is_not_followed(gateway, one_counter, seconds, names):
    def stepped(at, topic, packet):
        moved = seconds * NANO * (at > 80 and topic[3] in names)
        return at, topic, packet._replace(time=packet.time + moved)

    gateway.play(stepped(*entry) for entry in sent_by(FOUR_LOGGERS))
    assert_as_good_as_one_counter(gateway, one_counter)
    last = gateway.published.packets(names[0])[-1]
    assert (last.time - EPOCH) / NANO == pytest.approx(ROWS / RATE + seconds, abs=4)


@pytest.mark.parametrize("seconds", [0.3, -6, 12, -1_700_000_000])
def test_a_clock_that_steps_to_the_right_time_is_followed(gateway, one_counter, seconds):
    def stepped(at, topic, packet):
        moved = round(seconds * NANO) * (at < 70 and topic[3] in "de")
        return at, topic, packet._replace(time=max(packet.time + moved, 1))

    gateway.play(stepped(*entry) for entry in sent_by(FOUR_LOGGERS))
    assert_as_good_as_one_counter(gateway, one_counter, slice(2400, ROWS - 200))


def test_loggers_that_all_boot_with_wrong_clocks_agree_once_these_are_set(gateway, one_counter):
    errors = {"a": (8, 30), "b": (8, 30), "c": (0, 40), "d": (14, 55), "e": (14, 55), "f": (4, 70)}

    def booted(at, topic, packet):
        error, until = errors[topic[3]]
        moved = (EPOCH - (100 + error) * NANO) * (at < until)
        return at, topic, packet._replace(time=packet.time - moved)

    gateway.play(booted(*entry) for entry in sent_by(FOUR_LOGGERS))
    assert_as_good_as_one_counter(gateway, one_counter, slice(2400, ROWS - 200))


def test_nodes_that_take_turns_with_long_packets(tmp_path):
    gateway, signal, sent = Gateway(tmp_path), TRUTH[:6000], []
    for column in range(6):
        own = live(
            signal[200 * column :][:4800],
            size=1200,
            time=EPOCH + 10 * column * NANO,
            at=10 * column,
        )
        sent += [entry for entry in own if entry[1][3] == NAMES[column]]
    gateway.play(sent)
    gateway.finish()
    gateway.assert_nothing_is_lost_or_made_up()
    assert gateway.total("corrected_samples") == 0


def test_a_logger_that_always_delivers_late_is_waited_for(gateway, one_counter):
    gateway.play((at + 15 * (topic[3] in "de"), topic, p) for at, topic, p in sent_by(FOUR_LOGGERS))
    assert_as_good_as_one_counter(gateway, one_counter, slice(600, ROWS - 200))


def test_one_node_that_restarts(gateway, one_counter):
    before = [e for e in sent_by(FOUR_LOGGERS) if e[1][3] not in "de" or e[0] < 60]
    gateway.play([*before, *sent_by([Logger((3, 4), counter=0, start=1400.4, ppm=40)])])
    assert_as_good_as_one_counter(gateway, one_counter, slice(1500, ROWS - 200))
    assert gateway.total("output_samples", channel="d", state="filled") == pytest.approx(
        216, abs=40
    )
    assert gateway.total("corrected_samples") == gateway.total("counter_restarts") == 0


def test_a_backlog_is_aligned_by_its_own_times(tmp_path, one_counter):
    """One logger after another, each for longer than the wait."""
    gateway = Gateway(tmp_path, input="wait = 2")
    for logger in FOUR_LOGGERS:
        messages = [(topic, encode_packet(packet)) for _, topic, packet in sent_by([logger])]
        for first in range(0, len(messages), 20):
            gateway.send(messages[first : first + 20], 1)
    assert_as_good_as_one_counter(gateway, one_counter)
    assert gateway.total("corrected_samples") == 0


def test_jitter_does_not_part_the_channels_of_one_counter(gateway, one_counter):
    rng = np.random.default_rng(0)
    gateway.play(
        (at, topic, packet._replace(time=packet.time + int(rng.normal(0, 0.02) * NANO)))
        for at, topic, packet in sent_by(ONE_LOGGER)
    )
    gateway.finish()
    assert dead_error(gateway, ONE_LOGGER[0]) < 1.02 * dead_error(one_counter, ONE_LOGGER[0])


def test_dropouts_of_a_resampled_channel_are_filled(gateway):
    def spoilt(at, topic, packet):
        if topic[3] == "f" and 1000 <= packet.counter < 1100:
            packet = packet._replace(samples=np.full(20, -9999, np.float32))
        if topic[3] == "f" and packet.counter == 1200:
            packet = packet._replace(samples=np.where(np.arange(20) == 5, -9999, packet.samples))
        return at, topic, packet

    gateway.play(spoilt(*entry) for entry in sent_by(FOUR_LOGGERS) if entry[0] < 90)
    gateway.finish()
    assert np.flatnonzero(gateway.published.by_counter("f", 0, 1600, "filled")).tolist() == [
        *range(1000, 1100),
        1205,
    ]
    assert np.abs(gateway.published.by_counter("f", 0, 1600)).max() < 2 * np.abs(TRUTH).max()


def test_timestamps_can_be_ignored(tmp_path):
    signal, results = without(TRUTH[:400], 2, rows=slice(100, None)), []
    for time, align in (0, "timestamp"), (EPOCH, "counter"):
        gateway = Gateway(tmp_path, input=f"align = '{align}'")
        gateway.play(
            (at, topic, p._replace(time=p.time and p.time + ord(topic[3]) * NANO))
            for at, topic, p in live(signal, time=time)
        )
        results.append(gateway.finish())
    assert np.array_equal(*results)


def rows_out(gateway):
    return gateway.pipeline._aligner.head


def test_whole_rows_do_not_wait_and_a_dead_channel_costs_the_wait(gateway):
    gateway.play(live(TRUTH[:200], first=500))
    assert rows_out(gateway) == 200
    gateway.play(live(without(TRUTH[200:400], 1), first=700))
    assert rows_out(gateway) == 400 - 2 * RATE
    gateway.wait(2)
    assert rows_out(gateway) == 400


def test_a_late_packet_goes_out_in_its_place_or_else_as_a_correction(gateway):
    late = ("in/b/data", 100), ("in/c/data", 2900)
    gateway.play(
        (160 if (topic, p.counter) in late else at, topic, p) for at, topic, p in live(TRUTH[:3000])
    )
    gateway.finish()
    gateway.assert_nothing_is_lost_or_made_up()
    (correction,) = gateway.published.packets("b", "corrected")
    np.testing.assert_equal(tuple(correction), (100, 0, TRUTH[100:120, 1]))
    assert (
        gateway.total("corrected_samples") == gateway.total("output_samples", state="filled") == 20
    )


def test_a_channel_with_longer_packets_is_waited_for(gateway):
    others = live(without(TRUTH[:1800], 1))
    gateway.play([*others, *(e for e in live(TRUTH[:1800], size=600, at=-29) if e[1][3] == "b")])
    assert np.array_equal(gateway.finish(), TRUTH[:1800])


@pytest.mark.parametrize("time", [0, EPOCH])
def test_repeats_on_every_channel_are_not_a_restart(gateway, time):
    sent = list(live(TRUTH[:400], time=time))
    gateway.play([*sent, *((at + 10, *rest) for at, *rest in sent[60:])])
    assert np.array_equal(gateway.finish(), TRUTH[:400])
    assert gateway.total("dropped_samples", reason="repeated") == 6 * 200
    assert gateway.total("corrected_samples") == gateway.total("counter_restarts") == 0


@pytest.mark.parametrize("pace", [0, 1])
@pytest.mark.parametrize("first", [0, 400, 2**62])
@pytest.mark.parametrize("dead", [(), (0, 2, 3, 4, 5)])
def test_a_shared_counter_that_restarts(gateway, first, pace, dead):
    sent = [*live(TRUTH[:320], first), *live(without(TRUTH[1000:1320], *dead), at=16)]
    gateway.play((at * pace, *rest) for at, *rest in sent)
    result = gateway.finish()
    assert np.array_equal(result[:, 1], np.r_[TRUTH[:320, 1], TRUTH[1000:1320, 1]])
    assert np.isfinite(result).all()
    gateway.assert_nothing_is_lost_or_made_up()


def test_stragglers_from_before_a_restart_are_kept(gateway):
    before = [(at + 1.5 * (topic[3] == "c"), topic, p) for at, topic, p in live(TRUTH[:320])]
    gateway.play([*before, *live(TRUTH[1000:1320], at=16)])
    assert np.array_equal(gateway.finish(), np.r_[TRUTH[:320], TRUTH[1000:1320]])


def test_the_same_samples_with_newer_timestamps_are_a_restart(gateway):
    for began in EPOCH, 2 * EPOCH:
        gateway.play(live(TRUTH[:320], time=began))
    gateway.finish()
    stamps = [
        began + row * NANO // RATE for began in (EPOCH, 2 * EPOCH) for row in range(0, 320, 32)
    ]
    assert [packet.time for packet in gateway.published.packets("a")] == stamps


def test_a_channel_that_restarts_alone_without_timestamps_goes_out_as_corrections(gateway):
    alone = [e for e in live(TRUTH[2000:2400], at=40) if e[1][3] == "c"]
    gateway.play([*live(without(TRUTH[:1200], 2, rows=slice(800, None))), *alone])
    gateway.finish()
    gateway.assert_nothing_is_lost_or_made_up()
    assert gateway.total("corrected_samples", channel="c", reason="unaligned") == 400
    assert gateway.total("output_samples", channel="c", state="filled") == 400


@pytest.mark.parametrize("counter", [3, 2**62])
@pytest.mark.parametrize("at", [0, 5.5])
@pytest.mark.parametrize("time", [0, EPOCH])
def test_one_wrong_counter_moves_nothing(gateway, counter, at, time):
    wrong = (
        at + 1.5 * (counter == 3),
        "in/a/data",
        Packet(counter, time and time - 100 * NANO, TRUTH[5000:5020, 0]),
    )
    gateway.play([wrong, *live(TRUTH[:320], time=time)])
    assert np.array_equal(gateway.finish(), TRUTH[:320])
    assert gateway.total("corrected_samples") == 20


def test_a_gap_on_every_channel_is_lost_rows_until_it_outgrows_the_buffer(gateway):
    for first in 0, 640, 32_000:
        gateway.play(live(TRUTH[:320], first))
        gateway.wait(20)
    gateway.finish()
    gateway.assert_nothing_is_lost_or_made_up()
    assert gateway.total("counter_restarts") == 1
    assert gateway.total("output_samples", channel="a") == 960 + 320


def test_a_burst_longer_than_the_buffer_is_held_in_bounded_room(gateway):
    for first in range(0, 7000, 500):
        gateway.send(packets(without(TRUTH[first : first + 500], 2), first, size=100))
    assert rows_out(gateway) > 7000 - 1400
    held = 1200 + 600 + gateway.pipeline.delay * RATE
    assert len(gateway.pipeline._aligner.series_of(0)[0]._values) < 1.5 * held < 7000
    assert np.array_equal(gateway.finish()[:, 0], TRUTH[:7000, 0])


@pytest.mark.slow
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), loss=st.sampled_from([0, 0.1, 0.5]), size=st.integers(5, 40))
def test_whatever_arrives_in_time_comes_out_in_its_place(tmp_path_factory, seed, loss, size):
    gateway = Gateway(tmp_path_factory.mktemp("disorder"), input="wait = 3\ntype = 'float'")
    rng, sent = np.random.default_rng(seed), []
    for run in 0, 1:
        for at, topic, packet in live(TRUTH[1000 * run :][:400], size=size, at=50 * run):
            if packet.counter < 2 * size or rng.random() > loss:
                sent += [
                    (at + late, topic, packet) for late in rng.uniform(0, 1.9, rng.integers(1, 3))
                ]
    gateway.play(sent)
    gateway.finish()
    gateway.assert_nothing_is_lost_or_made_up()
    assert gateway.total("corrected_samples") == 0
    assert len(in_order(gateway.published))
