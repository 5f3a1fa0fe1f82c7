"""Alerts on production, and their incidents."""
