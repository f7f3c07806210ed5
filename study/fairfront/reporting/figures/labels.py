"""Names for points of a matplotlib chart, placed where they cover least."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from fairfront.system.terminal import printable

_FONT_SIZE = 8
_DISTANCES = (11, 22, 38, 58)
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def place_labels(
    axes: Axes, labels: Sequence[tuple[str, bool]], anchors: np.ndarray, points: np.ndarray
) -> None:
    """Each label is its text and whether it is bold. The first gets the best place."""
    # All lengths are in typographic points.
    scale = 72 / axes.figure.dpi
    corners = axes.bbox.get_points() * scale
    centres = axes.transData.transform(points) * scale
    halves, weights = np.full_like(centres, 6), np.full(len(centres), min(2, 60 / max(1, len(centres))))
    for line in axes.lines:
        if line.get_transform() is axes.transData:
            vertices = axes.transData.transform(line.get_path().vertices) * scale
            along = np.linspace(vertices[:-1], vertices[1:], 12).reshape(-1, 2)
            centres, halves = np.vstack([centres, along]), np.vstack([halves, np.ones_like(along)])
            weights = np.append(weights, np.full(len(along), 0.15))
    for written in axes.texts:
        box = written.get_window_extent().get_points() * scale
        centres, halves = np.vstack([centres, box.mean(axis=0)]), np.vstack([halves, (box[1] - box[0]) / 2])
        weights = np.append(weights, 10)
    for (text, bold), anchor in zip(labels, anchors, strict=True):
        origin = axes.transData.transform(anchor) * scale
        half = np.array([(0.33 if bold else 0.28) * _FONT_SIZE * len(text), 0.8 * _FONT_SIZE])
        shifts = np.concatenate([_DIRECTIONS * (distance + half) for distance in _DISTANCES])
        places = origin + shifts
        covered = (np.abs(places[:, None] - centres) < halves + half).all(axis=2) @ weights
        leaders = origin + shifts[:, None] * np.linspace(0.2, 0.9, 8)[:, None]
        crossed = (np.abs(leaders[:, :, None] - centres) < halves).all(axis=3).any(axis=1) @ weights / 4
        outside = ((places - half < corners[0]) | (places + half > corners[1])).any(axis=1)
        best = (covered + crossed + 1000 * outside + np.linalg.norm(shifts, axis=1) / 40).argmin()
        centres, halves = np.vstack([centres, places[best]]), np.vstack([halves, half])
        weights = np.append(weights, 100)
        axes.annotate(
            printable(text),
            anchor,
            shifts[best],
            textcoords="offset points",
            ha="center",
            va="center",
            size=_FONT_SIZE,
            weight="bold" if bold else "normal",
            bbox={"boxstyle": "square,pad=0.15", "facecolor": "white", "alpha": 0.75, "linewidth": 0},
            arrowprops={"arrowstyle": "-", "color": "#586173", "linewidth": 0.6, "shrinkB": 7 if bold else 4},
            zorder=6,
        )
