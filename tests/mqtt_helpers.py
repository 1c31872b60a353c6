"""The service's pipeline and spool on a simulated clock, and the signal that its tests send."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np

import shmfast
from benchmarks import service_rig as rig
from shmfast.service import cpsens
from shmfast.service.config import read_config
from shmfast.service.metrics import Tally
from shmfast.service.pipeline import Pipeline
from shmfast.service.spool import Message, Spool

EXAMPLES = Path(__file__).parent.parent / "examples"
NAMES, RATE = list("abcdef"), 20
MODEL = EXAMPLES / "palisaden.safetensors"
TRUTH = np.load(EXAMPLES / "palisaden_truth.npy").astype(np.float32)


@cache
def _linear():
    return shmfast.fit_linear(shmfast.Recording(TRUTH[-4000:], rate=RATE))


def write_config(folder, model=None, top="", **tables):
    """With a linear model, unless it is given another."""
    if model is None:
        shmfast.save(_linear(), model := folder / "linear.safetensors")
    return rig.write_settings(
        folder, model, NAMES, top, **{"diagnosis": "enabled = false"} | tables
    )


def packets(signal, first=0, size=32, time=0):
    return rig.packets(signal, NAMES, RATE, first, size, time)


def metadata(rate=RATE, unit="g", kind="float"):
    data = {"Type": kind, "Samples": 32, "Unit": unit}
    return json.dumps({"Analysis chain": [{"Sampling": rate}], "Data": data}).encode()


def in_order(published, step="repaired"):
    """The blocks in order of arrival, without those that came twice."""
    columns = []
    for name in NAMES:
        once = {(p.counter, p.samples.tobytes()): p.samples for p in published.packets(name, step)}
        if step == "filled":
            once = {p.counter: p.samples for p in published.packets(name, step)}
        columns.append(np.concatenate([np.empty(0, np.float32), *once.values()]))
    return np.stack([column[: min(map(len, columns))] for column in columns], axis=1)


def measured(published, name):
    """Each (counter, value) that went out as measured, in `repaired` or as a correction."""
    found, marks = set(), published.packets(name, "filled")
    blocks = [
        block._replace(samples=np.where(mark.samples, np.nan, block.samples))
        for block, mark in zip(published.packets(name), marks, strict=True)
    ]
    for counter, _, samples in blocks + published.packets(name, "corrected"):
        found |= {pair for pair in enumerate(samples.tolist(), counter) if not math.isnan(pair[1])}
    return found


class Gateway:
    def __init__(self, folder, **settings):
        self.published, self.tally = rig.Published(), Tally(quiet=True)
        self.config = read_config(write_config(folder, **settings))
        self.pipeline = Pipeline(self.config, self.published.add, self.tally)
        self.sent, self.now, self._next_id, self.spool = [], 0, 1, None

    def keep_a_spool(self):
        self.spool = Spool(self.config.state_dir, 10**8)
        self.spool._db.execute("PRAGMA synchronous = OFF")
        return self

    def send(self, messages, seconds=0):
        """All at once, after some seconds."""
        messages = list(messages)
        ids = range(self._next_id, self._next_id + len(messages))
        ids = self.spool.write(messages, None) if self.spool else ids
        self._next_id, self.now = self._next_id + len(messages), self.now + seconds
        self.sent += messages
        self.pipeline.take([Message(n, *m) for n, m in zip(ids, messages, strict=True)], seconds)

    def wait(self, seconds):
        for _ in range(seconds):
            self.send([], 1)

    def play(self, timed, after_each=lambda: None):
        """Send each (second, topic, packet) in its second."""
        timed, began = sorted(timed, key=lambda entry: entry[0]), self.now
        done = 0
        while done < len(timed):
            due = done
            while due < len(timed) and timed[due][0] <= self.now - began + 1:
                due += 1
            self.send([(topic, cpsens.encode_packet(p)) for _, topic, p in timed[done:due]], 1)
            done = due
            after_each()

    def checkpoint(self):
        self.spool.write([], self.pipeline.checkpoint())

    def restart(self):
        """As after a kill."""
        self.pipeline = Pipeline(self.config, self.published.add, self.tally)
        self.pipeline.resume(self.spool.cursors())
        for batch in self.spool.batches():
            self.pipeline.take(batch)

    def finish(self):
        self.pipeline.finish()
        return in_order(self.published)

    def total(self, name, **labels):
        return sum(
            sample.value
            for family in self.tally.registry.collect()
            for sample in family.samples
            if sample.name == f"shmfast_{name}_total" and labels.items() <= sample.labels.items()
        )

    def assert_nothing_is_lost_or_made_up(self):
        for name in NAMES:
            sent = set()
            for topic, payload in self.sent:
                if topic == f"in/{name}/data":
                    counter, _, samples = cpsens.decode_packet(payload)
                    pairs = enumerate(samples.tolist(), counter)
                    sent |= {pair for pair in pairs if math.isfinite(pair[1])}
            assert measured(self.published, name) == sent
