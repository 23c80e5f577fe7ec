"""A run folder: its record, its damage map, and people's marks, answers and audit."""
