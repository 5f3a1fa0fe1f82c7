"""Making the store match an eval file."""
