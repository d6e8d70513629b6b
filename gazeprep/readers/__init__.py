"""Dataset readers. Each turns a raw download into recordings, and knows nothing of strips."""
