"""The messages that the service has acknowledged and still needs, in a SQLite file.

docs/service.md describes the format. tests/data keeps a file of each version.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

VERSION = 1
FILE_NAME = "spool.sqlite"

_APPLICATION_ID = int.from_bytes(b"shmS", "big")
_TABLES = (
    "CREATE TABLE messages"
    " (id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, payload BLOB NOT NULL)",
    "CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
)
_BATCH_BYTES = 4 << 20


class Message(NamedTuple):
    id: int
    topic: str
    payload: bytes
    arrival: float | None = None  # seconds since 1970; not stored


class Cursor(NamedTuple):
    """Where a channel's output carries on."""

    first_message: int  # the earlier ones of this channel have been published in full
    counter: int | None = None  # of the next sample to publish
    time: int = 0  # of that sample
    type: str = "float"
    bias: float = 0.0  # as in Series
    partly_sent: bool = False  # whether the first message has samples before the counter


class Checkpoint(NamedTuple):
    cursors: dict[str, Cursor]  # by the channel's topic
    keep_from: int  # earlier messages can go,
    keep_also: Sequence[int]  # but for these


class SpoolFullError(Exception):
    """The spool is at its limit, or the disk takes no more. Nothing was written."""


class Spool:
    """One process at a time can have it open. Whatever a call has written survives a power cut."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.path = folder / FILE_NAME
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.path, timeout=0, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", error)
            raise ValueError(
                f"cannot keep a spool in {folder} ({cause}); change state_dir"
            ) from None
        try:
            self._prepare()
            self.set_limit(limit)
        except (sqlite3.Error, ValueError) as error:
            self._db.close()
            if "locked" in str(error):
                raise ValueError(
                    f"another service is using {folder}; each needs its own state_dir"
                ) from None
            raise ValueError(f"cannot use the spool {self.path}: {error}") from None

    def _prepare(self) -> None:
        # The lock lasts until the process ends, however it ends.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        application, version = self._pragma("application_id"), self._pragma("user_version")
        is_new = not self._db.execute("SELECT 1 FROM sqlite_master").fetchall()
        if not is_new and application != _APPLICATION_ID:
            raise ValueError("it is some other database")
        if version > VERSION:
            raise ValueError(f"it is of version {version}, and needs a later release of shmfast")
        # With a write-ahead log, a batch costs one flush.
        for setting in "journal_mode = WAL", "synchronous = FULL", "secure_delete = OFF":
            self._db.execute(f"PRAGMA {setting}").fetchall()
        with self._db:
            self._db.execute("BEGIN EXCLUSIVE")
            if is_new:
                for table in _TABLES:
                    self._db.execute(table)
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {VERSION}")

    def set_limit(self, limit: int) -> None:
        self._pragma(f"max_page_count = {limit // self._pragma('page_size')}")

    @property
    def size(self) -> int:
        """The bytes in use. The file does not shrink, and its free pages are used again."""
        pages = self._pragma("page_count") - self._pragma("freelist_count")
        return pages * self._pragma("page_size")

    def client_id(self, proposed: str) -> str:
        """The first one that was proposed, so that the broker's session outlives a new setting."""
        if stored := self._state("client_id"):
            return stored
        try:
            self._set_state("client_id", proposed)
        except sqlite3.OperationalError as error:
            raise ValueError(f"cannot use the spool {self.path}: {error}") from None
        return proposed

    def cursors(self) -> dict[str, Cursor]:
        stored = json.loads(self._state("cursors") or "{}")
        return {topic: Cursor(*fields) for topic, fields in stored.items()}

    def batches(self) -> Iterator[list[Message]]:
        """All the messages, oldest first, a few megabytes at a time."""
        batch: list[Message] = []
        size = 0
        try:
            for row in self._db.execute("SELECT id, topic, payload FROM messages ORDER BY id"):
                batch.append(Message(*row))
                if (size := size + len(row[2]) + 256) >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        except sqlite3.DatabaseError as error:
            raise ValueError(f"cannot read the spool {self.path}: {error}") from None
        if batch:
            yield batch

    def write(self, messages: Sequence[tuple[str, bytes]], checkpoint: Checkpoint | None) -> range:
        """Store topics and payloads, and a checkpoint, all or none. Return the messages' ids."""
        try:
            with self._db:
                self._db.execute("BEGIN")
                if checkpoint:
                    self._db.execute(
                        "DELETE FROM messages"
                        " WHERE id < ? AND id NOT IN (SELECT value FROM json_each(?))",
                        (checkpoint.keep_from, json.dumps(checkpoint.keep_also)),
                    )
                    self._set_state("cursors", json.dumps(checkpoint.cursors))
                self._db.executemany("INSERT INTO messages VALUES (NULL, ?, ?)", messages)
                (last,) = self._db.execute("SELECT last_insert_rowid()").fetchone()
        except sqlite3.OperationalError as error:
            # On a full disk, the log's own room can be used again once it is merged.
            with suppress(sqlite3.OperationalError):
                self._db.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
            raise SpoolFullError(str(error)) from None
        return range(last + 1 - len(messages), last + 1)

    def close(self) -> None:
        self._db.close()

    def _pragma(self, text: str) -> int:
        return int(self._db.execute(f"PRAGMA {text}").fetchall()[0][0])

    def _state(self, key: str) -> str | None:
        rows = self._db.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchall()
        return rows[0][0] if rows else None

    def _set_state(self, key: str, value: str) -> None:
        self._db.execute("REPLACE INTO state VALUES (?, ?)", (key, value))
