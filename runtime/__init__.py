"""Settings, the embedded Postgres and Temporal, and process supervision."""
