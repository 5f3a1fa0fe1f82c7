"""Deterministic orchestration: ids and counts in, no I/O."""
