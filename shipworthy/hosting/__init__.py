"""Starts a user's agent as a subprocess, hashes its code, and keeps its address registered."""
