"""What every trainer shares: the loop, checkpoints, logs, precision and distribution."""
