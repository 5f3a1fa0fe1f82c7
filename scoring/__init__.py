"""Checks, matching, outcomes and statistics, as pure functions."""
