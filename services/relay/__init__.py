"""Calls to agents whose host connects to us."""
