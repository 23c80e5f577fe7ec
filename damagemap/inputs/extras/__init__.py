"""The optional files of a report: areas, people, facilities and context."""
