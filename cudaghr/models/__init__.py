"""What a model is: its card, its file, and each method's networks."""
