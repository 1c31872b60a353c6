"""Repair and diagnose sensors' MQTT topics as they arrive."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from shmfast.base.errors import needs_extra


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG.toml", help="the model, broker and topics")
    parser.add_argument(
        "--check", action="store_true", help="try the file, its models and its broker, and exit"
    )


def run(args: Namespace) -> None:
    import logging

    with needs_extra("serve", "the service"):
        from shmfast.service import checking, running

    logging.basicConfig(format="shmfast: %(message)s", level=logging.INFO)
    if args.check:
        for line in checking.check(args.config):
            print(line, flush=True)
    else:
        running.serve(args.config)
