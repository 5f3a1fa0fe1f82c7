"""SQLModel tables, by feature."""
