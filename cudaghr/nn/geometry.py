"""Angles as tensors: (pitch, yaw) in radians, as in docs/conventions.md."""

from collections.abc import Callable

import torch
from torch import Tensor


def at_least_fp32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def unit_vectors(angles: Tensor) -> Tensor:
    pitch, yaw = angles.unbind(-1)
    return torch.stack([pitch.cos() * yaw.sin(), pitch.sin(), pitch.cos() * yaw.cos()], -1)


def angular_error(first: Tensor, second: Tensor) -> Tensor:
    """Equation 10, in degrees."""
    return angle_between(unit_vectors(at_least_fp32(first)), unit_vectors(at_least_fp32(second)))


def angle_between(a: Tensor, b: Tensor) -> Tensor:
    """Degrees between unit vectors. An arccosine is ill-conditioned near 0, and this is not."""
    apart, together = (torch.linalg.vector_norm(v, dim=-1) for v in (a - b, a + b))
    return torch.rad2deg(2 * torch.atan2(apart, together))


def angles_of(vectors: Tensor) -> Tensor:
    x, y, z = vectors.unbind(-1)
    return torch.stack([y.atan2((x * x + z * z).sqrt()), x.atan2(z)], -1)


def label_errors(first: Tensor, second: Tensor) -> Tensor:
    """(N, 4) labels to (N, 2): the gaze error and the head error."""
    return angular_error(first.unflatten(1, (2, 2)), second.unflatten(1, (2, 2)))


def with_yaws_negated(labels: Tensor) -> Tensor:
    """Return the (N, 4) labels of the mirror images."""
    return torch.stack([labels[:, 0::2], -labels[:, 1::2]], 2).flatten(1)


def rotation_matrices(angles: Tensor) -> Tensor:
    """Ry(yaw) Rx(pitch). Its pitch is opposite to a label's, as released weights need."""
    (cos_p, cos_y), (sin_p, sin_y) = angles.cos().unbind(-1), angles.sin().unbind(-1)
    entries = [
        cos_y, sin_y * sin_p, sin_y * cos_p,
        torch.zeros_like(cos_p), cos_p, -sin_p,
        -sin_y, cos_y * sin_p, cos_y * cos_p,
    ]  # fmt: skip
    return torch.stack(entries, -1).unflatten(-1, (3, 3))


def plane_rotations(angles: Tensor) -> Tensor:
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos, -sin, sin, cos], -1).unflatten(-1, (2, 2))


def turned(columns: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """end start^T columns, in full precision, and exactly `columns` where the two are equal."""
    with torch.autocast(columns.device.type, enabled=False):
        return columns + (end - start) @ (start.mT @ columns)


def with_input_angles(target_angles: Tensor, input_angles: Callable[[], Tensor]) -> Tensor:
    """Replace each NaN with the input's own angle. Those (N, 4) are asked for only if needed."""
    kept = target_angles.isnan()
    is_needed = torch.compiler.is_exporting() or kept.any()
    return torch.where(kept, input_angles()[:, None], target_angles) if is_needed else target_angles
