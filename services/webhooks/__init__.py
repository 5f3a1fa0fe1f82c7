"""Webhooks, and the events that they are sent."""
