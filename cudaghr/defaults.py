"""Where files are when nobody says."""

from pathlib import Path

SOURCE, TARGET, RUNS = Path("data/GazeCapture.h5"), Path("data/MPIIGaze.h5"), Path("runs")
