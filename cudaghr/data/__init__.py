"""Strip files as datasets, samplers, pairs and images."""
