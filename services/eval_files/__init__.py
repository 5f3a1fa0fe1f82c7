"""Applying an eval file, and starting its experiments."""
