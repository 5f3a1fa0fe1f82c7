"""Temporal's workflows. They are replayed, so they do no I/O, and they handle only ids and counts."""
