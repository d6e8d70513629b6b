"""`gaze select`: merging strip files, and taking subjects or rows from them."""
