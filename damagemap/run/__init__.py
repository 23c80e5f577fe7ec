"""A run's life: open it, take in files and answers, assess, commit, and then write the outputs."""
