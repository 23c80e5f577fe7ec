"""The map sheet."""
