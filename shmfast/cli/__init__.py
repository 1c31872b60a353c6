"""The `shmfast` command."""

from shmfast.cli.program import main

__all__ = ["main"]
