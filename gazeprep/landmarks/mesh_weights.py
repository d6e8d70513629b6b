"""Where Google's face detectors and face mesh are."""

from pathlib import Path

from .. import weights


def model_folder(named: Path | None = None) -> Path:
    """Return a folder with every file of the mesh landmarker."""
    return weights.find("mesh", named)[0].parent
