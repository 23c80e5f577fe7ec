"""All that people did in a run: one log that only grows, and the rules for adding to it."""
