"""The service's TOML file. Each table is a pydantic model here, whose fields are its keys."""

from __future__ import annotations

import difflib
import hashlib
import math
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from shmfast.base.files import PathLike

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

STEPS = ("repaired", "filled", "corrected", "rejected")  # what is published for each channel
# Above its /data, a CP-SENS topic has six levels. The last names the step, such as raw.
_CPSENS_LEVELS = 6


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or Path()) / path.expanduser()


def _within(low: float, high: float) -> AfterValidator:
    def checked(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"must be from {low:g} to {high:g}")
        return value

    return AfterValidator(checked)


File = Annotated[Path, Field(strict=False), AfterValidator(_beside_the_file)]
Precision = Literal["float32", "bfloat16", "int8"]


class _Table(BaseModel):
    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", hide_input_in_errors=True, defer_build=True
    )


class Broker(_Table):
    host: str
    port: Annotated[int, _within(1, 65535)] | None = None
    tls: bool | None = None
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    username: str | None = None
    password: str | None = Field(default=None, repr=False)
    password_file: File | None = None
    client_id: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Broker:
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
        return self

    @property
    def encrypted(self) -> bool:
        """Unless the file says otherwise, whatever leaves this machine is."""
        local = self.host.lower() in ("localhost", "127.0.0.1", "::1")
        return bool(not local or self.ca_file or self.cert_file) if self.tls is None else self.tls


class Input(_Table):
    rate: Annotated[float, _within(1e-3, 1e6)] | None = None
    type: Literal["float", "double"] | None = None
    align: Literal["timestamp", "counter"] = "timestamp"
    wait: Annotated[float, _within(0.01, 3600)] = 5.0
    buffer: Annotated[float, _within(1, 86400)] = 600.0

    @model_validator(mode="after")
    def _consistent(self) -> Input:
        if self.buffer < 4 * self.wait:
            raise ValueError("input.buffer must be at least four times input.wait")
        return self


class Output(_Table):
    topic: str | None = None
    block: Annotated[int, _within(1, 65536)] | None = None

    @field_validator("topic")
    @classmethod
    def _names_the_channel(cls, topic: str) -> str:
        if "{channel}" not in topic:
            raise ValueError("must contain {channel}")
        return topic


class SpoolSettings(_Table):
    limit: Annotated[float, _within(1, 1e6)] = 1000.0  # megabytes


class Diagnosis(_Table):
    enabled: bool = True
    model: File | None = None
    precision: Precision | None = None
    period: Annotated[float, _within(600, 3600)] = 3600.0


class Metrics(_Table):
    enabled: bool = True
    address: str = "127.0.0.1"
    port: Annotated[int, _within(0, 65535)] = 9746


class Config(_Table):
    model: File
    broker: Broker
    channels: dict[str, str]  # each one's topic, without /data
    state_dir: File
    threads: Annotated[int, _within(1, 1024)] | None = None
    precision: Precision | None = None
    delay: Annotated[float, _within(0, 86400)] | None = None
    max_gap: Annotated[float, _within(0, 86400)] | None = None
    keep_flat: bool = False
    input: Input = Field({}, validate_default=True)
    output: Output = Field({}, validate_default=True)
    spool: SpoolSettings = Field({}, validate_default=True)
    diagnosis: Diagnosis = Field({}, validate_default=True)
    metrics: Metrics = Field({}, validate_default=True)

    @field_validator("channels")
    @classmethod
    def _without_endings(cls, channels: dict[str, str]) -> dict[str, str]:
        if not channels:
            raise ValueError("must give a topic for each of the model's channels")
        return {name: topic.removesuffix("/data").rstrip("/") for name, topic in channels.items()}

    @model_validator(mode="after")
    def _has_distinct_topics(self) -> Config:
        written = [self.topic_of(name, step) for name in self.channels for step in STEPS]
        for topic, uses in Counter([*self.channels.values(), *written]).items():
            if not topic or set(topic) & set("+#\0"):
                raise ValueError(f"the topic {topic!r} must be one channel's, with no + or #")
            if uses > 1:
                raise ValueError(f"the topic {topic!r} is used more than once")
        return self

    @property
    def subscriptions(self) -> list[str]:
        return [
            f"{topic}/{end}" for topic in self.channels.values() for end in ("metadata", "data")
        ]

    @property
    def tick(self) -> float:
        """The seconds for which messages gather before they are written to the spool."""
        shortest = min(self.input.wait, math.inf if self.delay is None else self.delay)
        return min(max(shortest / 4, 0.02), 1)

    def topic_of(self, channel: str, ending: str) -> str:
        """Where a channel's output goes. For a CP-SENS topic, `ending` replaces the step."""
        own = self.channels[channel].split("/")
        if self.output.topic is None and len(own) == _CPSENS_LEVELS:
            return "/".join([*own[:-1], ending])
        stem = (self.output.topic or "shmfast/{channel}").replace("{channel}", channel)
        return f"{stem.rstrip('/')}/{ending}"


def read_config(path: PathLike) -> Config:
    """Paths in the file are relative to its folder. A mistake is a ValueError of one line."""
    file = Path(path)
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))
        if "state_dir" not in table:
            table["state_dir"] = _default_state_dir(file)
        return Config.model_validate(table, context=file.parent)
    except ValidationError as errors:
        # A misspelt key is the cause of the missing one.
        first = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise ValueError(f"{path}: {_explained(first)}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _default_state_dir(file: Path) -> Path:
    if given := os.environ.get("STATE_DIRECTORY"):  # by systemd, for this service alone
        return Path(given.split(":")[0]).absolute()
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    digest = hashlib.sha256(os.fsencode(os.path.abspath(file))).hexdigest()[:8]
    return Path(home, "shmfast", f"{file.stem}-{digest}").absolute()


_WANTED = {
    "bool_type": "true or false",
    "int_type": "a whole number, without quotes",
    "float_type": "a number, without quotes",
    "string_type": "text in quotes",
    "path_type": "a path in quotes",
    "dict_type": "a table",
    "model_type": "a table",
}


def _explained(error: Any) -> str:
    """One of pydantic's errors, in the file's own terms."""
    kind, key = error["type"], ".".join(map(str, error["loc"]))
    if kind == "extra_forbidden":
        table: Any = Config
        for name in error["loc"][:-1]:
            table = table.model_fields[name].annotation
        close = difflib.get_close_matches(error["loc"][-1].lower(), table.model_fields, 1)
        hint = (
            f"did you mean {close[0]}?" if close else f"there are {', '.join(table.model_fields)}"
        )
        return f"there is no setting {key}; {hint}"
    if kind == "missing":
        return f"{key} is missing, and has no default"
    if kind == "value_error":
        problem = str(error["ctx"]["error"])
        return f"{key} {problem}" if problem.startswith("must") else problem
    if kind == "literal_error":
        return f"{key} must be {error['ctx']['expected']}"
    if key.startswith("channels."):
        return f"{key} must be a topic; quote a name that has a dot"
    return f"{key} must be {_WANTED[kind]}" if kind in _WANTED else f"{key}: {error['msg']}"
