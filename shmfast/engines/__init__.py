"""Turns a module or a model file into an engine, on a back end."""
