"""An event's files, opened and checked: scenes, footprints, marks and pairs."""
