"""From pixels to feature maps: the ResNet that both dates share, and the ways to run it."""
