"""From a run's spec and its labels to an assessment. Start reading at assess.py."""
