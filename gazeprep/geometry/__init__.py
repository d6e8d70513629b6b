"""Angles, cameras, head pose and normalization, as pure functions."""
