"""The `gaze` command: parse, call one library function, print."""
