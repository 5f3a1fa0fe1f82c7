"""Environments, tokens, people and signing in."""
