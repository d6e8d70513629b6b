"""Strip files: their format, reading them, and splitting their subjects."""
