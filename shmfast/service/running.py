"""The service's life: it stores what arrives, acknowledges it, repairs it, and lets go of it."""

from __future__ import annotations

import hashlib
import signal
import socket
import time
from contextlib import closing, suppress

from shmfast.base.files import PathLike
from shmfast.service.broker import BrokerGoneError, Connection
from shmfast.service.checking import connected
from shmfast.service.config import Config, read_config
from shmfast.service.metrics import Tally, log, serve_metrics
from shmfast.service.pacing import Batching, Stopwatch
from shmfast.service.pipeline import Pipeline
from shmfast.service.spool import Checkpoint, Message, Spool, SpoolFullError

_CHECKPOINT_TICKS = 3
_FULL_SECONDS = 1  # between tries at a full spool


def serve(path: PathLike) -> None:
    """Run until SIGTERM or SIGINT, then publish what is held. Call it on the main thread."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    config = read_config(path)
    with closing(Spool(config.state_dir, round(config.spool.limit * 1e6))) as spool:
        service = Service(path, config, spool)
        signal.signal(signal.SIGHUP, lambda *_: service.ask_to_reload())
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, lambda *_: service.ask_to_stop())
        service.run()
    log.info("stopped")


class Service:
    def __init__(self, path: PathLike, config: Config, spool: Spool) -> None:
        self._path, self._config, self._spool, self._tally = path, config, spool, Tally()
        self._pipeline = self._new_pipeline(config)
        self._connection = self._new_connection(config)
        self._stop_metrics = serve_metrics(config.metrics, self._tally)
        self._tally.queued.labels("in").set_function(lambda: len(self._connection.subscriber.inbox))
        self._tally.queued.labels("out").set_function(lambda: self._connection.publisher.unsent)
        self._is_stopping = self._is_reloading = False
        self._announced = 0  # on which connection
        # The latest checkpoint, until it is stored, and how many messages were published before it.
        self._checkpoint: tuple[Checkpoint, int] | None = None
        self._next_checkpoint = self._next_write = 0.0
        self._has_news = False  # since that checkpoint

    def ask_to_reload(self) -> None:
        self._is_reloading = True

    def ask_to_stop(self) -> None:
        self._is_stopping = True
        self._connection.limit_patience()

    def run(self) -> None:
        try:
            self._resume()
            while not self._is_stopping:
                self._turn()
            self._store(0)
            self._pipeline.finish()
            self._settle()
        except BrokerGoneError:
            log.warning("the broker takes no messages, so the rest stays in the spool")
        self._connection.close()

    def _resume(self) -> None:
        """Start a new pipeline where the spool's checkpoint is."""
        config, pipeline = self._config, self._pipeline
        self._tick = config.tick
        self._batching, self._stopwatch = Batching(self._tick), Stopwatch(self._tick)
        log.info(
            "repairing %d channels; a fill waits for up to %.3g s of signal, and a missing packet "
            "for %.3g s",
            *(len(config.channels), pipeline.delay, config.input.wait),
        )
        pipeline.resume(self._spool.cursors())
        count = 0
        for batch in self._spool.batches():
            pipeline.take(batch)
            count += len(batch)
        log.info("carrying on from %d messages in %s", count, self._spool.path)
        self._tally.spool_bytes.set(self._spool.size)
        self._has_news = count > 0

    def _turn(self) -> None:
        connection, pipeline = self._connection, self._pipeline
        connection.poll(min(self._tick / 2, 0.1))
        if self._announced != connection.publisher.connections:
            self._announced = connection.publisher.connections
            pipeline.announce()
        now, last = time.monotonic(), self._stopwatch.last or 0
        waiting = len(connection.subscriber.inbox)
        if now >= self._next_write and self._batching.is_due(
            waiting, connection.subscriber.is_full, now
        ):
            self._store(now)
        elif not waiting and connection.subscriber.last_heard > last:
            self._take([], now)
        elif not waiting and now - last > (self._tick if pipeline.is_waiting else 1):
            connection.subscriber.ping()

        if self._has_news and not self._checkpoint and now >= self._next_checkpoint:
            self._checkpoint = pipeline.checkpoint(), connection.publisher.published
            self._has_news, self._next_checkpoint = False, now + _CHECKPOINT_TICKS * self._tick
        if self._is_reloading:
            self._is_reloading = False
            self._reload()

    def _take(self, messages: list[Message], now: float) -> None:
        published = self._connection.publisher.published
        if not messages and (checkpoint := self._delivered_checkpoint()):
            with suppress(SpoolFullError):
                self._write(0, checkpoint)
        self._pipeline.take(messages, self._stopwatch.lap(now) if now else 0)
        self._has_news |= bool(messages) or self._connection.publisher.published > published

    def _store(self, now: float) -> None:
        """Write the inbox to the spool, or as much as fits, and only then acknowledge it."""
        count, checkpoint = len(self._connection.subscriber.inbox), self._delivered_checkpoint()
        while count:
            try:
                messages = self._write(count, checkpoint)
            except SpoolFullError as error:
                if not (count := count // 2):
                    self._make_room(str(error))
            else:
                self._tally.spool_full.set(0)
                self._connection.subscriber.acknowledge(count)
                self._take(messages, now)
                return

    def _write(self, count: int, checkpoint: Checkpoint | None) -> list[Message]:
        received = self._connection.subscriber.inbox[:count]
        ids = self._spool.write([message[:2] for message in received], checkpoint)
        self._checkpoint = None if checkpoint else self._checkpoint
        self._tally.spool_bytes.set(self._spool.size)
        return [Message(n, *message[:3]) for n, message in zip(ids, received, strict=True)]

    def _delivered_checkpoint(self) -> Checkpoint | None:
        if self._checkpoint and self._connection.publisher.has_delivered(self._checkpoint[1]):
            return self._checkpoint[0]
        return None

    def _make_room(self, cause: str) -> None:
        """Let go of what is published. If that is nothing, publish what waits for more samples."""
        self._tally.spool_full.set(1)
        problem = f"the spool takes no more ({cause}), so messages stay with the broker"
        self._tally.warn(("spool",), problem)
        size = self._spool.size
        if self._settle() and self._spool.size >= size:
            self._pipeline.finish()
            self._settle(keep_context=False)
            self._pipeline.resume(self._pipeline.checkpoint().cursors)
        if self._spool.size >= size:
            self._next_write = time.monotonic() + _FULL_SECONDS

    def _settle(self, keep_context: bool = True) -> bool:
        """Wait until the broker has all the output, and record that. Return whether it could."""
        self._connection.drain()
        try:
            self._write(0, self._pipeline.checkpoint(keep_context))
        except SpoolFullError:
            return False
        return True

    def _reload(self) -> None:
        """As after a crash, a new pipeline carries on from the spool, but nothing comes twice."""
        try:
            config, pipeline, connection = self._read_again()
        except (ValueError, OSError, RuntimeError) as error:
            self._tally.reloads.labels("refused").inc()
            log.error("kept the old settings: %s", " ".join(str(error).splitlines()))
            return
        self._store(0)
        if connection:
            connection.take_over(self._connection)
            self._connection, self._announced = connection, 0
        self._pipeline.end_period(diagnose_rest=True)
        has_all_topics = set(self._config.subscriptions) <= set(config.subscriptions)
        if not has_all_topics or pipeline.rate != self._pipeline.rate:
            self._pipeline.finish()  # the new one could not take what this one holds
            self._settle(keep_context=False)
        elif connection or self._connection.publisher.is_connected:
            self._settle()
        self._config, self._pipeline, self._checkpoint = config, pipeline, None
        self._spool.set_limit(round(config.spool.limit * 1e6))
        self._resume()
        self._tally.reloads.labels("done").inc()
        log.info("reloaded %s", self._path)

    def _read_again(self) -> tuple[Config, Pipeline, Connection | None]:
        """New settings, tried in full, and a new connection if they need one."""
        old, config, connection = self._config, read_config(self._path), None
        if config.state_dir != old.state_dir:
            raise ValueError("state_dir can change only with a restart")
        pipeline = self._new_pipeline(config)
        pipeline.check_can_follow(self._pipeline)
        changed = (config.broker, config.subscriptions) != (old.broker, old.subscriptions)
        # A connection that is down may want a renewed password file or certificate.
        if changed or not self._connection.publisher.is_connected:
            with suppress(*([] if changed else [ConnectionError])):
                connected(config).close()
                connection = self._new_connection(config)
        if config.metrics != old.metrics:
            self._stop_metrics()
            try:
                self._stop_metrics = serve_metrics(config.metrics, self._tally)
            except ValueError:
                self._stop_metrics = serve_metrics(old.metrics, self._tally)
                raise
        return config, pipeline, connection

    def _new_pipeline(self, config: Config) -> Pipeline:
        """It always uses the latest connection."""
        return Pipeline(
            config,
            lambda *message: self._connection.publish(*message),
            self._tally,
            lambda: self._connection.poll(0.05),
        )

    def _new_connection(self, config: Config) -> Connection:
        client_id = config.broker.client_id or self._spool.client_id(_client_id(config))
        return Connection(config.broker, client_id, config.subscriptions, self._tally)


def _client_id(config: Config) -> str:
    """As release 0.2.0 made it, so that its session is found, and in 23 plain characters."""
    topic = config.output.topic or "shmfast/{channel}"
    identity = repr([socket.gethostname(), topic, sorted(config.channels.items())])
    return "shmfast" + hashlib.sha256(identity.encode()).hexdigest()[:16]
