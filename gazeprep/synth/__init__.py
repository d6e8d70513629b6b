"""Rendered people with exact head pose and gaze, written in the datasets' own raw layouts."""
