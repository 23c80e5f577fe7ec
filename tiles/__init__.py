"""Rasters only: scenes, grids, blocks, alignment, masks and COG writing. Not a public API."""
