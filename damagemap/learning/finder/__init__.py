"""Without footprints: find the buildings first, so that damage is judged among buildings alone."""
