"""What is particular to each thing that can be trained: its batches and its step."""
