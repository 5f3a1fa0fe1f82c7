"""Webhooks: who listens, what they are owed, and how it is signed."""
