"""The gateway: what an agent can reach while one of its runs is in flight."""
