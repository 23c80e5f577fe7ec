"""An open run: its locks, its drafts and its work in the background."""
