"""Using a model on photos, videos and strip files."""
