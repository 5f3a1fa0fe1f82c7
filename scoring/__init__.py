"""Pure logic: checks, matching, outcomes and statistics."""
