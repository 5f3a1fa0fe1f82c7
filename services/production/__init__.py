"""Production runs: invoked through us, reported, or built from traces."""
