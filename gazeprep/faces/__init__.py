"""Finding and following faces, and judging their eyes."""
