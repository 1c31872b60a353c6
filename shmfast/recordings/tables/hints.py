"""What a user can say about times and channels, where the data leave it open."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from shmfast.recordings.contents import matching

# What a variable or an attribute that holds the rate in Hz may be called.
RATE_NAME = re.compile(r"fs|sr|rate|(\w+_)?sampl(e|ing)[_ ]?(rate|freq(uency)?)(_hz)?", re.I)


@dataclass(frozen=True)
class Hints:
    """`shmfast.read` explains them."""

    rate: float | None = None
    channels: tuple[str, ...] | None = None
    dates: Literal["dmy", "mdy"] | None = None
    timezone: str | None = None
    join: Literal["time", "channels"] | None = None

    def wants(self, names: Sequence[str]) -> bool:
        """Whether any of these channels is to be read."""
        return not self.channels or any(matching(names, asked) for asked in self.channels)
