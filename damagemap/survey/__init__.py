"""The pass over the imagery, block by block, with each finished block kept on disk."""
