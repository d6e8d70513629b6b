"""Releases whose pictures are normalized faces already. Each is a frame from a known camera."""
