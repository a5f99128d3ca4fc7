"""Rectangles in a page's pixels."""

from collections.abc import Iterable
from typing import NamedTuple


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    def padded(self, x: float, y: float) -> "Box":
        return Box(self.left - x, self.top - y, self.right + x, self.bottom + y)

    def scaled(self, factor: float) -> "Box":
        return Box(*(edge * factor for edge in self))

    def shifted(self, x: float, y: float) -> "Box":
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def contains(self, other: "Box") -> bool:
        """Whether the other's centre is inside."""
        return self.left <= other.x <= self.right and self.top <= other.y <= self.bottom

    def intersects(self, other: "Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom

    def pixels(self, size: tuple[int, int]) -> tuple[int, int, int, int]:
        """Integer edges, clipped to an image of this size and never empty."""
        width, height = size
        left = min(max(int(self.left), 0), width - 1)
        top = min(max(int(self.top), 0), height - 1)
        right = min(max(int(self.right + 0.999), left + 1), width)
        return left, top, right, min(max(int(self.bottom + 0.999), top + 1), height)


def union(boxes: Iterable[tuple[float, float, float, float]]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def merge_overlapping(boxes: Iterable[Box]) -> list[Box]:
    """Replaces boxes that overlap with their union."""
    disjoint: list[Box] = []
    for box in boxes:
        while overlapping := [other for other in disjoint if other.intersects(box)]:
            disjoint = [other for other in disjoint if other not in overlapping]
            box = union([box, *overlapping])
        disjoint.append(box)
    return disjoint
