"""What is in a strip file, and whether it looks right."""
