"""The paper's Table 1, with what it takes to trust it."""
