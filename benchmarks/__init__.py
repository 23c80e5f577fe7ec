"""Measurements on labelled events. Each module is a command: python -m benchmarks.NAME DATA."""
