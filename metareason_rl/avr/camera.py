"""Places the camera, which always looks at the middle of the table."""

import math
from dataclasses import dataclass

FIELD_OF_VIEW = 20
"""Degrees. In a narrow one, every cover hides about as much as every other."""
LOW, HIGH = 50, 80
TURN = 50
_ZOOM = 1.08


@dataclass(frozen=True)
class Camera:
    azimuth: int = 0
    elevation: int = LOW
    closeness: int = 0

    def eye(self, table: tuple[float, float]) -> tuple[float, float, float]:
        """Returns the camera's position.

        Before any turn it is on the negative y axis, and from the first distance it sees the whole table.
        """
        distance = (0.53 * max(table) + 0.9) / math.tan(math.radians(FIELD_OF_VIEW / 2)) / _ZOOM**self.closeness
        azimuth, elevation = math.radians(self.azimuth), math.radians(self.elevation)
        ground = distance * math.cos(elevation)
        return ground * math.sin(azimuth), -ground * math.cos(azimuth), distance * math.sin(elevation)
