"""Conversation tests. They are the items of a dataset that their agent owns, and running them is an experiment."""
