"""The errors that callers may want to tell apart."""

from collections.abc import Iterator
from contextlib import contextmanager


class ModelFileError(ValueError):
    """A file is not a whole shmfast model."""


class ModelMismatchError(ValueError):
    """A signal's channels do not move together as its model says that they should."""


class SelfCheckError(RuntimeError):
    """An engine did not give the result of the network that it was made from."""


class BackendUnavailableError(RuntimeError):
    """A back end cannot run on this machine."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around an import that depends on an optional package, to say what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs the package {error.name!r}: install shmfast with its [{extra}] extra",
            name=error.name,
        ) from None
