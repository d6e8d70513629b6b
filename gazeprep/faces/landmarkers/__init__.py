"""The networks that find the 68 iBUG landmarks of a face."""
