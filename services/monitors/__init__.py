"""Monitors: evaluators that score a sample of production's runs."""
