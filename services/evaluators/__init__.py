"""Stored evaluators, and the evals that use them."""
