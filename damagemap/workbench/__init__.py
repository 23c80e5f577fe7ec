"""A run folder that is open for work by hand: what the viewer does, without the viewer."""
