"""The eval file: its YAML, its shape, and the request that applies it."""
