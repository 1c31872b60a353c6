"""Packets in any order, on a simulated clock: 3 channels at 10 Hz, with a wait of 2 s."""

from collections import Counter

import numpy as np
import pytest

from shmfast.service.alignment import Aligner
from shmfast.service.cpsens import Packet
from shmfast.service.timeline import Limits

from strategies import example, given, settings, st

SIZE, CHANNELS = 10, range(3)


def signal(start, end, run=0):
    """Each sample tells its run, row and channel."""
    return np.float32(run * 1e5 + np.arange(start, end)[:, None] % 10_000 * 10 + CHANNELS)


class Bench:
    def __init__(self, capacity=600):
        self.dropped, self.rows, self.now, self.sent = Counter(), [], 0.0, 0
        self.aligner = Aligner(Limits(3, 10, 2, capacity), self.count)

    def count(self, channel, reason, samples):
        self.dropped[reason] += samples

    def send(self, channel, counter, run=0, size=SIZE, time=0):
        packet = Packet(counter, time, signal(counter, counter + size, run)[:, channel])
        self.rows += self.aligner.add(channel, packet, self.now)
        self.sent += size

    def play(self, start, end, run=0, channels=CHANNELS, pace=1):
        for counter in range(start, end, SIZE):
            self.wait(pace)
            for channel in channels:
                self.send(channel, counter, run)

    def wait(self, seconds):
        self.now += seconds
        self.rows += self.aligner.poll(self.now)

    @property
    def released(self):
        return sum(len(rows.data) for rows in self.rows)

    def runs(self):
        """Finish, and return each run's first counter and rows, with every sample accounted for."""
        runs = []
        for rows in self.rows + self.aligner.finish(self.now):
            if rows.restarted:
                runs.append([rows.counter, rows.data[:0]])
            assert rows.counter == runs[-1][0] + len(runs[-1][1])
            runs[-1][1] = np.concatenate([runs[-1][1], rows.data])
        assert sum(np.isfinite(data).sum() for _, data in runs) + self.dropped.total() == self.sent
        return runs

    def check(self, *expected, **dropped):
        np.testing.assert_equal(self.runs(), [list(run) for run in expected])
        assert self.dropped == dropped


@pytest.fixture
def bench():
    return Bench()


def test_whole_rows_do_not_wait(bench):
    bench.play(500, 600)
    assert bench.released == 100
    bench.check((500, signal(500, 600)))


def test_a_dead_channel_delays_the_others_by_the_wait(bench):
    bench.play(0, 100)
    bench.play(100, 200, channels=[0, 2])
    assert bench.released == 180
    expected = signal(0, 200)
    expected[100:, 1] = np.nan
    bench.check((0, expected))


@pytest.mark.parametrize(("delay", "dropped"), [(1.9, {}), (2.1, {"late": 10})])
def test_a_packet_is_late_after_the_wait(bench, delay, dropped):
    bench.play(0, 100)
    bench.play(100, 110, channels=[0, 2])
    bench.wait(delay)
    bench.send(1, 100)
    expected = signal(0, 110)
    if dropped:
        expected[100:, 1] = np.nan
    bench.check((0, expected), **dropped)


def test_a_channel_with_longer_packets_is_waited_for(bench):
    bench.send(1, 0, size=100)
    bench.play(0, 100, channels=[0, 2], pace=0)
    bench.play(100, 200, channels=[0, 2])
    bench.send(1, 100, size=100)
    bench.check((0, signal(0, 200)))


def test_repeats_on_every_channel_are_not_a_restart(bench):
    bench.play(0, 200)
    bench.play(100, 200, pace=0)
    bench.wait(30)
    bench.send(0, 195)
    bench.play(200, 220, channels=[1, 2], pace=0)
    bench.send(0, 205, size=15)
    bench.check((0, signal(0, 220)), repeated=305)


@pytest.mark.parametrize("pace", [0, 1])
@pytest.mark.parametrize("first", [0, 400, 2**62])
@pytest.mark.parametrize("alive", [CHANNELS, [1]])
def test_a_counter_that_restarts(bench, first, pace, alive):
    bench.play(first, first + 200)
    bench.play(0, 300, run=1, channels=alive, pace=pace if alive is CHANNELS else 1)
    after = np.where(np.isin(CHANNELS, alive), signal(0, 300, 1), np.nan)
    bench.check((first, signal(first, first + 200)), (0, after))


def test_stragglers_from_before_a_restart_are_kept(bench):
    bench.play(0, 200)
    bench.play(200, 210, channels=[0, 1])
    bench.play(0, 20, run=1, channels=[0, 1], pace=0.1)
    bench.send(2, 200)
    bench.play(0, 20, run=1, channels=[2], pace=0.1)
    bench.check((0, signal(0, 210)), (0, signal(0, 20, 1)))


def test_the_same_samples_with_newer_timestamps_are_a_restart(bench):
    for began in 10**18, 2 * 10**18:
        for counter in range(0, 100, SIZE):
            bench.wait(1)
            for channel in CHANNELS:
                bench.send(channel, counter, time=began + counter * 10**8)
    assert bench.rows[-1].time == 2 * 10**18 + bench.rows[-1].counter * 10**8
    bench.check((0, signal(0, 100)), (0, signal(0, 100)))


def test_a_channel_that_restarts_alone_is_left_out(bench):
    bench.play(0, 200)
    for counter in range(200, 400, SIZE):
        bench.play(counter, counter + SIZE, channels=[0, 1])
        bench.send(2, counter - 200, run=1)
    expected = signal(0, 400)
    expected[200:, 2] = np.nan
    np.testing.assert_equal(bench.runs(), [[0, expected]])
    assert bench.dropped["unaligned"] >= 190


@pytest.mark.parametrize("counter", [3, 400, 2**62])
@pytest.mark.parametrize("channels", [[0], CHANNELS])
def test_one_wrong_counter_moves_nothing(bench, counter, channels):
    bench.play(0, 100)
    for channel in channels:
        bench.send(channel, counter, run=1)
    bench.play(100, 500)
    bench.check((0, signal(0, 500)), unaligned=SIZE * len(channels))


def test_a_wrong_first_counter_moves_nothing(bench):
    bench.send(0, 10**9, run=1)
    bench.play(0, 100)
    bench.check((0, signal(0, 100)), unaligned=SIZE)


@pytest.mark.parametrize("after", [10, 100])
def test_a_gap_on_every_channel_is_lost_rows_until_it_outgrows_the_buffer(bench, after):
    bench.play(0, 100)
    bench.wait(50)
    bench.play(600, 600 + after)
    bench.wait(500)
    bench.play(5000, 5000 + after)
    expected = signal(0, 600 + after)
    expected[100:600] = np.nan
    bench.check((0, expected), (5000, signal(5000, 5000 + after)))


def test_a_burst_longer_than_the_buffer_loses_nothing(bench):
    bench.play(0, 5000, channels=[0, 1], pace=0)
    assert bench.released >= 4400
    expected = signal(0, 5000)
    expected[:, 2] = np.nan
    bench.check((0, expected))


def test_refused_packets_take_bounded_room(bench):
    bench.play(0, 100)
    for n in range(1000):
        bench.send(0, 10**6 + 1000 * n)
    assert bench.dropped["unaligned"] >= 980 * SIZE


@settings(max_examples=40)
@example(seed=58457, loss=0.6, size=21)
@given(seed=st.integers(0, 10**6), loss=st.sampled_from([0, 0.1, 0.6]), size=st.integers(3, 25))
def test_whatever_arrives_in_time_comes_out(seed, loss, size):
    rng, bench, arrivals = np.random.default_rng(seed), Bench(capacity=300), []
    count = 400 // size
    expected = [np.full((count * size, 3), np.nan), np.full((count * size, 3), np.nan)]
    for run, n, channel in np.ndindex(2, count, 3):
        if n in (0, 1, count - 1) or rng.random() > loss:
            counter = n * size
            expected[run][counter : counter + size, channel] = signal(counter, counter + size, run)[
                :, channel
            ]
            for delay in rng.uniform(0, 1.9, rng.integers(1, 3)):
                arrivals.append((50 * run + counter / 10 + delay, channel, counter, run))
    for bench.now, channel, counter, run in sorted(arrivals):
        bench.send(channel, counter, run, size)
    np.testing.assert_equal(bench.runs(), [[0, data] for data in expected])
    assert set(bench.dropped) <= {"repeated"}


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0, 0.5, 3, 100]),
            st.sampled_from(CHANNELS),
            st.integers(0, 250) | st.integers(0, 2**63 - 1),
            st.integers(0, 1),
            st.integers(1, 40),
        ),
        max_size=60,
    )
)
def test_any_packets_at_all_are_accounted_for(packets):
    bench = Bench(capacity=84)
    for pause, channel, counter, run, size in packets:
        bench.wait(pause)
        bench.send(channel, min(counter, 2**63 - 50), run, size)
    for first, data in bench.runs():
        true = signal(first, first + len(data))
        assert (np.isnan(data) | (data == true) | (data == true + 1e5)).all()
