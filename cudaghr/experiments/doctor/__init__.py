"""The whole of `gaze doctor`."""
