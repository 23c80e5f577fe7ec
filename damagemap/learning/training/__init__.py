"""From features and marks to a model: fit, validate, calibrate, fine-tune and transfer."""
