"""A model on whole photos and videos: estimating gaze, and redirecting it in place."""
