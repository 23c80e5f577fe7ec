"""Pictures of the map, for the sheet and the pages alike."""
