"""The reader of a user's own photos, videos and tables."""
