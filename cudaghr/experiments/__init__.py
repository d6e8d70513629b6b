"""The paper's other tables and figures, each built on training and evaluation."""
