"""Devices, precision, compiling and processes."""
