"""Datasets, their items and their files."""
