"""The log and its blobs; and the verdicts, counts and plan that follow from them."""
