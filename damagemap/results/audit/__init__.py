"""A random sample of buildings, checked by eye, that turns the model's count into one to quote."""
