"""Repair and diagnose sensors' MQTT topics as they arrive."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from shmfast.base.errors import needs_extra


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG.toml", help="the model, broker and topics")


def run(args: Namespace) -> None:
    import logging

    with needs_extra("serve", "the service"):
        from shmfast.service import running
        from shmfast.service.config import read_config

    logging.basicConfig(format="shmfast: %(message)s", level=logging.INFO)
    running.serve(read_config(args.config))
