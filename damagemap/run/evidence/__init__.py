"""The rules by which marks, answers and visits enter a run's log."""
