"""The networks. Images are NCHW in -1..1, stored channels-last."""
