"""One reader for marks, footprints and truth, in every format that users bring."""
