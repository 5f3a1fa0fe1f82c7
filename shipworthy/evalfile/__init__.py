"""The eval file: its YAML, its schema, and the request that applies it."""
