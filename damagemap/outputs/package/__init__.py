"""Whole runs to send on or to publish."""
