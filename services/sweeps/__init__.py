"""Sweeps: many overrides of one eval, raced and ranked."""
