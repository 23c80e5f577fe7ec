"""People's looks: which to ask for, what they count to, and how many more are needed."""
