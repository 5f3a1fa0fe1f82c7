"""Starts a user's agent as a subprocess, names its code, and keeps its address registered."""
