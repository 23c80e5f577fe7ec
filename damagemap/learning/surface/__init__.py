"""The surface: the chance of damage for all ground, where buildings may lack an outline."""
