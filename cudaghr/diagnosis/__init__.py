"""Checking that a machine can train, before a job is queued on it."""
