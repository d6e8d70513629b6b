"""Processes, threads, memory and accelerators."""
