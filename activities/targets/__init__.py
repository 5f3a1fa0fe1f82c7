"""The ways to call an agent."""
