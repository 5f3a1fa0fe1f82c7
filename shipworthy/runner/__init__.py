"""Runs an eval file: finds or starts a server, hosts the agent, and follows the experiments."""
