"""Calling an agent, whatever kind its target is."""
