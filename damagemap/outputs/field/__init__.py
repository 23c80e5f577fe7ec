"""What crews take with them."""
