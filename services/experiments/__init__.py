"""Experiments: starting them, storing their runs, and what they come to."""
