"""Use cases over Postgres and the Temporal client, by feature."""
