"""What is particular to training each method: its losses and presets."""
