"""Exports of a model to other runtimes."""
