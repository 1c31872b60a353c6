"""The service's TOML file. Each table is a dataclass here, whose fields are its keys."""

from __future__ import annotations

import difflib
import sys
from collections import Counter
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from shmfast.base.files import PathLike

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Table = TypeVar("Table")


def _within(low: float, high: float, default: float | None) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Broker:
    host: str
    port: int | None = _within(1, 65535, None)
    tls: bool | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    password_file: Path | None = None
    client_id: str | None = None

    def __post_init__(self) -> None:
        if not self.host:
            raise ValueError("broker.host is empty, and has no default")
        if "/" in self.host or self.host.count(":") == 1:
            raise ValueError("broker.host must be a bare name or address; the port has its own key")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("broker.tls is false, so it can take no certificates")
        if self.key_file and not self.cert_file:
            raise ValueError("broker.key_file needs broker.cert_file")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs broker.username")
        if self.password and self.password_file:
            raise ValueError("give broker.password or broker.password_file, not both")

    @property
    def encrypted(self) -> bool:
        """Unless the file says otherwise, whatever leaves this machine is."""
        local = self.host.lower() in ("localhost", "127.0.0.1", "::1")
        return bool(not local or self.ca_file or self.cert_file) if self.tls is None else self.tls


@dataclass(frozen=True)
class Input:
    rate: float | None = _within(1e-3, 1e6, None)
    wait: float = _within(0.01, 3600, 5.0)
    buffer: float = _within(1, 86400, 600.0)

    def __post_init__(self) -> None:
        if self.buffer < 4 * self.wait:
            raise ValueError("input.buffer must be at least four times input.wait")


@dataclass(frozen=True)
class Output:
    topic: str = "shmfast/{channel}"
    block: int = _within(1, 65536, 32)

    def __post_init__(self) -> None:
        if "{channel}" not in self.topic:
            raise ValueError("output.topic must contain {channel}")

    def topic_of(self, channel: str, ending: str) -> str:
        return f"{self.topic.replace('{channel}', channel).rstrip('/')}/{ending}"


@dataclass(frozen=True)
class Diagnosis:
    enabled: bool = True
    model: Path | None = None
    period: float = _within(600, 3600, 3600.0)


@dataclass(frozen=True)
class Metrics:
    enabled: bool = True
    address: str = "127.0.0.1"
    port: int = _within(0, 65535, 9746)


@dataclass(frozen=True)
class Config:
    model: Path
    broker: Broker
    channels: dict[str, str]  # each one's topic, without /data
    threads: int | None = _within(1, 1024, None)
    max_gap: float | None = _within(0, 86400, None)
    input: Input = Input()
    output: Output = Output()
    diagnosis: Diagnosis = Diagnosis()
    metrics: Metrics = Metrics()

    def __post_init__(self) -> None:
        topics = {}
        for name, topic in self.channels.items():
            if not isinstance(topic, str):
                raise ValueError(f"channels.{name} must be a topic; quote a name that has a dot")
            topics[name] = topic.removesuffix("/data").rstrip("/")
        vars(self)["channels"] = topics
        if not topics:
            raise ValueError("[channels] must give a topic for each of the model's channels")
        written = [self.output.topic_of(n, end) for n in topics for end in ("repaired", "filled")]
        for topic, uses in Counter([*topics.values(), *written]).items():
            if not topic or set(topic) & set("+#\0"):
                raise ValueError(f"the topic {topic!r} must be one channel's, with no + or #")
            if uses > 1:
                raise ValueError(f"the topic {topic!r} is used more than once")


def read_config(path: PathLike) -> Config:
    """Paths in the file are relative to its folder."""
    try:
        table = tomllib.loads(Path(path).read_text("utf-8-sig"))
        return _built(Config, table, "", Path(path).parent)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _built(kind: type[Table], table: dict[str, Any], prefix: str, folder: Path) -> Table:
    known, hints, values = {f.name: f for f in fields(kind)}, get_type_hints(kind), {}  # type: ignore[arg-type]
    for key, value in table.items():
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
            raise ValueError(f"there is no setting {prefix}{key}; {hint}")
        values[key] = _converted(hints[key], value, prefix + key, folder)
        if (bounds := known[key].metadata.get("range")) and not bounds[0] <= value <= bounds[1]:
            raise ValueError(f"{prefix}{key} must be from {bounds[0]:g} to {bounds[1]:g}")
    for key, setting in known.items():
        if key not in values and setting.default is MISSING:
            raise ValueError(f"{prefix}{key} is missing, and has no default")
    return kind(**values)


# For each type of setting, TOML's types for it, and their name in a message.
_WRITTEN: dict[Any, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number, without quotes"),
    float: ((int, float), "a number, without quotes"),
    str: ((str,), "text in quotes"),
    Path: ((str,), "a path in quotes"),
}


def _converted(hint: Any, value: Any, name: str, folder: Path) -> Any:
    kind: Any = dict if get_origin(hint) is dict else (get_args(hint) or [hint])[0]
    types, words = _WRITTEN.get(kind, ((dict,), f"a table, [{name}]"))
    if type(value) not in types:
        raise ValueError(f"{name} must be {words}")
    if isinstance(kind, type) and is_dataclass(kind):
        return _built(kind, value, f"{name}.", folder)
    return folder / Path(value).expanduser() if kind is Path else kind(value)
