"""Writing one rendered subject as a dataset's authors would have released it."""
