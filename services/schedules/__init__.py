"""Scheduled re-runs."""
