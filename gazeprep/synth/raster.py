"""A z-buffer for grids of vertices."""

import math

import numpy as np
from numba import njit


@njit(cache=True, fastmath=True)
def draw_grid(screen: np.ndarray, values: np.ndarray, depth: np.ndarray, out: np.ndarray) -> None:
    """Interpolate per-vertex `values` (K, R, C, 3) into `out` (K, H, W, 3) where they are nearest.

    `screen` (R, C, 3) holds each vertex's pixel x, pixel y and depth.
    """
    height, width = depth.shape
    for r in range(screen.shape[0] - 1):
        for c in range(screen.shape[1] - 1):
            for half in range(2):
                r0, c0 = r + half, c + half
                x0, y0 = screen[r0, c0, 0], screen[r0, c0, 1]
                x1, y1 = screen[r, c + 1, 0] - x0, screen[r, c + 1, 1] - y0
                x2, y2 = screen[r + 1, c, 0] - x0, screen[r + 1, c, 1] - y0
                area = x1 * y2 - x2 * y1
                if area * (1 - 2 * half) < 1e-9:  # It faces away.
                    continue
                top = max(0, math.ceil(y0 + min(0.0, y1, y2)))
                bottom = min(height - 1, math.floor(y0 + max(0.0, y1, y2)))
                left = max(0, math.ceil(x0 + min(0.0, x1, x2)))
                right = min(width - 1, math.floor(x0 + max(0.0, x1, x2)))
                for y in range(top, bottom + 1):
                    for x in range(left, right + 1):
                        w1 = ((x - x0) * y2 - x2 * (y - y0)) / area
                        w2 = (x1 * (y - y0) - (x - x0) * y1) / area
                        w0 = 1 - w1 - w2
                        if min(w0, w1, w2) < -1e-4:
                            continue
                        z = w0 * screen[r0, c0, 2] + w1 * screen[r, c + 1, 2]
                        z += w2 * screen[r + 1, c, 2]
                        if z < depth[y, x]:
                            depth[y, x] = z
                            for k in range(len(values)):
                                for axis in range(3):
                                    out[k, y, x, axis] = (
                                        w0 * values[k, r0, c0, axis]
                                        + w1 * values[k, r, c + 1, axis]
                                        + w2 * values[k, r + 1, c, axis]
                                    )
