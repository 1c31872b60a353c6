"""Simulated structures and sensor faults, to train and to score HAT on."""
