"""All of a run that cannot be computed again. Start reading at `Store.commit` in log.py."""
