"""FAZE's second stage: gaze estimation for one person, from a few labelled strips."""
