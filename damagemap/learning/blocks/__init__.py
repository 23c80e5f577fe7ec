"""Run a function over the blocks of a scene, here or on a cluster, and keep each result."""
