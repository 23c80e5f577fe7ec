"""Every number that is published, computed once. Writers only word and draw them."""
