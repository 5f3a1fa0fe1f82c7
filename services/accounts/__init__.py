"""People, and how their browsers sign in."""
