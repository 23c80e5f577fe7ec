"""How the finders of releases 0.1 and 0.2 draw buildings. Their saved models still need it."""
