"""What is printed: the map sheet and the crews' routes, set by Typst."""
