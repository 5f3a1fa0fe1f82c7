"""A run's trace: its spans, and what they say of the run."""
