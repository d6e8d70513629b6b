"""Raw gaze datasets to normalized eye strips in HDF5, and those files as arrays."""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, for a quick start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
