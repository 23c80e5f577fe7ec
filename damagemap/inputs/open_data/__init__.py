"""Open imagery and footprints. Nothing here runs unless the user asks for it."""
