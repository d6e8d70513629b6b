"""Layers that are faster than PyTorch's own, and are tested against them."""
