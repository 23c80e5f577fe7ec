"""From pixels to probabilities."""
