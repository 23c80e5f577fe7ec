"""Verdicts and figures, as functions of the store. Nothing here touches a file."""
