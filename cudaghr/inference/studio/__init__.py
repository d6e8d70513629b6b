"""`gaze studio`: a local page with live controls for a model."""
