"""Experiments: starting them, recording their runs, ending them, and reading the result."""
