"""The layers and losses that several models share."""
