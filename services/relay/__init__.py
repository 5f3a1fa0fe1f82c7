"""Calling an agent that the server cannot reach. Postgres carries each call from any worker to any API process."""
