"""Agents, their versions and drafts, where those answer, and the models that they name."""
