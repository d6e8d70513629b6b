"""From a reader's recordings to a strip file."""
