"""Renaming, archiving and deleting agents, evals, datasets, evaluators and models."""
