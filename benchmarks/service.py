"""The MQTT service against a Mosquitto on loopback: a backlog, a live load, and several clocks.

python -m benchmarks.service             # an hour's backlog; takes about a minute
python -m benchmarks.service --hours 24 --only backlog
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import lfilter

import shmfast
from benchmarks import service_rig as rig
from benchmarks.results import save_result
from shmfast.recordings.samples import Samples
from shmfast.service import cpsens

RATE = 100
HOUR = 3600 * RATE
CPU = "process_cpu_seconds_total"
PALISADEN = Path(__file__).parent.parent / "examples" / "palisaden_truth.npy"


def structure(channels: int, rows: int) -> Samples:
    """Twelve lightly damped modes from 1 to 20 Hz, with 10% noise."""
    rng, angles = np.random.default_rng(0), 2 * np.pi * np.geomspace(1, 20, 12) / RATE
    poles = np.exp(angles * (1j - 0.02))
    modes = np.array([lfilter([1], np.poly([p, p.conj()]), rng.normal(size=rows)) for p in poles])
    signal = (modes / modes.std(axis=1, keepdims=True)).T @ rng.normal(size=(12, channels))
    return np.asarray(signal / signal.std(axis=0) + 0.1 * rng.normal(size=signal.shape), np.float32)


@contextmanager
def gateway(
    training: Samples, rate: float
) -> Iterator[tuple[list[str], Path, rig.Mosquitto, ExitStack]]:
    """A broker, and a settings file with a linear model and every default."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, names = Path(name), [f"c{n}" for n in range(training.shape[1])]
        shmfast.save(shmfast.fit_linear(shmfast.Recording(training, rate)), folder / "model")
        broker = rig.Mosquitto(folder, "allow_anonymous true", "persistence false")
        stack.callback(broker.stop)
        yield (
            names,
            rig.write_settings(folder, folder / "model", names, broker=broker.table),
            broker,
            stack,
        )


def started(settings: Path, stack: ExitStack) -> rig.Service:
    service = rig.Service(settings)
    stack.callback(rig.stop, service.process)
    service.wait_for("connected to")
    return service


def backlog(hours: int, dead: int, diagnosis: bool) -> str:
    signal = structure(38, HOUR)
    with gateway(signal[:12_000], RATE) as (names, settings, broker, stack):
        with settings.open("a") as file:
            file.write(f"[diagnosis]\nenabled = {str(diagnosis).lower()}\n")
        started(settings, stack).stop()
        peer = rig.Peer(broker, topic="shmfast/+/repaired/data")
        stack.callback(peer.stop)
        signal[:, :dead] = np.nan
        whole = np.zeros((len(names), hours * HOUR // 1000), bool)

        def check(_: Any, __: Any, message: Any) -> None:
            counter, _, samples = cpsens.decode_packet(bytes(message.payload))
            column = int(message.topic.split("/")[1][1:])
            sent = signal[counter % HOUR :][:1000, column]
            right = np.isfinite(samples).all() if column < dead else np.array_equal(samples, sent)
            whole[column, counter // 1000] = right

        peer.client.on_message = check
        for hour in range(hours):
            stamp = rig.EPOCH + hour * 3600 * cpsens.NANO
            peer.send(rig.packets(signal, names, RATE, hour * HOUR, 1000, stamp))
        began, service = time.monotonic(), started(settings, stack)
        memory = []
        last = "diagnoses" if diagnosis else "received_samples"
        total = hours * (len(names) if diagnosis else (len(names) - dead) * HOUR)
        while service.metric(f"shmfast_{last}_total") < total:
            memory.append(service.metric("process_resident_memory_bytes") / 1e6)
            assert time.monotonic() - began < 300 * hours, service.log
            time.sleep(2)
        cpu, wall = service.metric(CPU), time.monotonic() - began
        status = Path(f"/proc/{service.process.pid}/status").read_text()
        peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
        service.stop()
        rig.eventually(whole.all)
    thirds = " / ".join(f"{max(part):.0f}" for part in np.array_split(memory, min(3, len(memory))))
    speeds = f"{3600 * hours / cpu:.0f} | {3600 * hours / wall:.0f}"
    return f"| {hours} h | {dead} | {diagnosis} | {speeds} | {thirds} | {peak:.0f} |"


def live(seconds: int, dead: int) -> str:
    warm_up = 15  # seconds, in which the first rows wait
    signal = structure(128, max(12_000, (warm_up + seconds) * RATE))
    with gateway(signal[:12_000], RATE) as (names, settings, broker, stack):
        service, peer = started(settings, stack), rig.Peer(broker, topic="nothing")
        stack.callback(peer.stop)
        signal[:, :dead] = np.nan
        began, rows = time.monotonic(), range(0, (warm_up + seconds) * RATE, 32)
        first = rows[warm_up * RATE // 32]
        for row in rows:
            time.sleep(max(began + row / RATE - time.monotonic(), 0))
            stamp = cpsens.time_after(rig.EPOCH, row, RATE)
            peer.send(rig.packets(signal[row : row + 32], names, RATE, row, time=stamp))
            if row == first:
                before = service.metric(CPU)
        share = (service.metric(CPU) - before) / ((rows[-1] - first) / RATE)
        assert service.metric("shmfast_output_samples_total") >= 0.8 * 128 * seconds * RATE
        memory = service.metric("process_resident_memory_bytes") / 1e6
    return f"| {dead} | {share:.1%} | {memory:.0f} |"


def clocks(dead: int) -> str:
    truth = np.load(PALISADEN)
    signal, errors = truth[-8000:], []
    counters, starts, ppms = (7, 10**12, 10, 0), (0.3, 1.8, 0, 2.55), (100, -100, 40, -60)
    four = zip([(0, 1), (2,), (3, 4), (5,)], counters, starts, ppms, strict=True)
    for loggers in [rig.Logger(range(6))], [rig.Logger(*own, jitter=0.002) for own in four]:
        with gateway(truth[:-8000], 20) as (names, settings, broker, stack):
            service, peer = started(settings, stack), rig.Peer(broker)
            sent: list[tuple[float, str, cpsens.Packet]] = []
            stack.callback(peer.stop)
            expected = {}
            for seed, logger in enumerate(loggers):
                recorded = logger.record(signal)
                for n, column in enumerate(logger.columns):
                    expected[column] = logger.counter, recorded[:, n].copy()
                    recorded[640:, n] *= np.nan if column == dead else 1
                sent += logger.packets(recorded, names, 20, seed)
            sent.sort(key=lambda entry: entry[0])
            peer.send((topic, cpsens.encode_packet(packet)) for _, topic, packet in sent)
            errors.append(_dead_error(service, peer, names, expected, dead, 32 * len(sent)))
    ratios = (
        f"{errors[1] / errors[0]:.3f} | {_error_by_time(peer, names, signal, dead) / errors[0]:.3f}"
    )
    return f"| {dead + 1} | {errors[0]:.3f} | {errors[1]:.3f} | {ratios} |"


def _error_by_time(peer: rig.Peer, names: list[str], signal: Samples, dead: int) -> float:
    """At the fills' own timestamps. A logger that is wholly dead has no instants to follow."""
    blocks = [p for p in peer.published.packets(names[dead]) if p.time > rig.EPOCH + 32e9]
    starts = [(block.time - rig.EPOCH) / cpsens.NANO * 20 for block in blocks]
    places = [start + np.arange(len(b.samples)) for start, b in zip(starts, blocks, strict=True)]
    true = rig.sampled(signal[:, [dead]], np.concatenate(places))[:-100, 0]
    fills = np.concatenate([block.samples for block in blocks])[:-100]
    return float(np.linalg.norm(fills - true) / np.linalg.norm(true))


def _dead_error(
    service: rig.Service,
    peer: rig.Peer,
    names: list[str],
    expected: dict[int, tuple[int, Samples]],
    dead: int,
    samples: int,
) -> float:
    """Also checks that every measured sample has come out unchanged."""
    rig.eventually(lambda: service.metric("shmfast_received_samples_total") >= samples)
    service.stop()

    def out(column: int) -> Samples:
        first, recorded = expected[column]
        return peer.published.by_counter(names[column], first, len(recorded))

    rig.eventually(
        lambda: all(np.array_equal(out(n), expected[n][1]) for n in expected if n != dead)
    )
    rig.eventually(lambda: np.isfinite(out(dead)[:-100]).all())
    true = expected[dead][1][640:-100]
    return float(np.linalg.norm(out(dead)[640:-100] - true) / np.linalg.norm(true))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["backlog", "live", "clocks"])
    parser.add_argument("--hours", type=int, default=1, help="of the backlog")
    parser.add_argument("--seconds", type=int, default=30, help="of the live load")
    parser.add_argument("--dead", type=int, nargs="+", default=[1], help="numbers of dead channels")
    parser.add_argument("--no-diagnosis", action="store_true", help="of the backlog")
    args = parser.parse_args()
    command = " ".join(["python -m benchmarks.service", *sys.argv[1:]])
    if args.only in (None, "backlog"):
        head = (
            "| backlog | dead channels | diagnosis | times real time, by CPU time | by the clock "
        )
        head += "| most MB in each third | peak MB |"
        rows = [backlog(args.hours, dead, not args.no_diagnosis) for dead in args.dead]
        _save(
            "day" if args.hours >= 24 else "backlog",
            "A backlog of 38 channels at 100 Hz, in packets of 1,000",
            command,
            head,
            rows,
        )
    if args.only in (None, "live"):
        rows = [live(args.seconds, dead) for dead in args.dead]
        _save(
            "live",
            "128 channels at 100 Hz, in packets of 32",
            command,
            "| dead channels | share of a core | MB |",
            rows,
        )
    if args.only in (None, "clocks"):
        head = "| dead channel | error with one counter | with four loggers | ratio |"
        head += " ratio at the fills' timestamps |"
        _save(
            "clocks",
            "Palisaden from four loggers that drift by up to 100 ppm",
            command,
            head,
            [clocks(n) for n in range(6)],
        )


def _save(name: str, title: str, command: str, head: str, rows: list[str]) -> None:
    rule = "| --- " * (head.count("|") - 1) + "|"
    save_result(f"service-{name}", title, command, "\n".join([head, rule, *rows]))


if __name__ == "__main__":
    main()
