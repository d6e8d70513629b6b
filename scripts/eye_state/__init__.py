"""Training the network of `gazeprep.eye_state`."""
