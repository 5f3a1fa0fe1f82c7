"""Shipworthy's SDK."""
