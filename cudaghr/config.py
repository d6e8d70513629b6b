"""Typed settings, and changing them from a mapping or a file."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath

Four = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
Changes = AnyPath | Mapping[str, Any] | None


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class NetworkConfig(Config):
    """The settings of a method's networks, which a model's card stores. Add your own as fields."""

    downscale: Literal[1, 2] = 1
    """With 2, the networks work at half of the crop's width and height."""


def from_preset[AnyConfig: Config](
    presets: Mapping[str, AnyConfig], preset: str, config: Changes
) -> AnyConfig:
    """A preset with the changes in `config`: a mapping, or a TOML or JSON file."""
    if preset not in presets:
        raise GazeError(f"--preset {preset} is not one of {', '.join(presets)}.")
    return changed(presets[preset], read_changes(config))


def read_changes(config: Changes) -> dict[str, Any]:
    if config is None or isinstance(config, Mapping):
        return dict(config or {})
    config = Path(config)
    parse = json.loads if config.suffix.lower() == ".json" else tomllib.loads
    try:
        return dict(parse(config.read_text("utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise GazeError(f"--config {config} is not valid TOML or JSON: {error}") from None


def changed[AnyConfig: Config](config: AnyConfig, changes: Mapping[str, Any]) -> AnyConfig:
    """None leaves a setting as it is."""
    try:
        return config.model_validate(merged(config.model_dump(), changes))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise GazeError(f"Bad setting {'; '.join(problems)}. --dry-run lists them all.") from None


def merged(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, Mapping):
        return base | {key: merged(base.get(key), value) for key, value in changes.items()}
    return base if changes is None else changes
