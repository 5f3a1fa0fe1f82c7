"""One router for each resource. Every module here has a `router`, which is mounted under /api/v1."""
