"""Reading and writing pictures, videos, archives and calibration files."""
