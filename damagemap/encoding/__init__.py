"""From pixels to features: the ResNet that both dates share."""
