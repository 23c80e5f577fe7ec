"""Stored formats of earlier releases. Nothing outside this package knows them."""
