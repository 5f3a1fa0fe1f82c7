"""What every feature stands on: the database, errors, the caller, secrets and Temporal."""
