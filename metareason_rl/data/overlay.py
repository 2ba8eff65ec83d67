"""Lays a figure's points and strokes over its picture, so that a person can see what was found."""

from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from metareason_rl.figures.figure import Figure
from rollouts.messages import Picture

STROKE, PRINTED, WRITTEN = (0, 150, 255), (0, 130, 60), (225, 0, 130)
"""The colours of strokes, of points whose letters were read, and of points whose names we write."""
FONT = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
_SIDE, _MARGIN, _DOT, _LETTER = 600, 24, 7, 26  # pixels


def overlay(picture: Picture, figure: Figure) -> Picture:
    """Returns the picture, in pale grey, under a figure that lies on it."""
    assert figure.picture
    scale = _SIDE / max(figure.picture)
    width, height = (max(1, round(side * scale)) for side in figure.picture)
    ground = picture.open().convert("L").resize((width, height), Image.Resampling.LANCZOS)
    image = Image.new("RGB", (width + 2 * _MARGIN, height + 2 * _MARGIN), "white")
    image.paste(ground.point(lambda value: 255 - (255 - value) * 2 // 3), (_MARGIN, _MARGIN))
    pen, font = ImageDraw.Draw(image, "RGBA"), ImageFont.truetype(FONT, _LETTER)

    def pixel(place: complex) -> tuple[float, float]:
        return _MARGIN + place.real * scale, _MARGIN + height - place.imag * scale

    for linear in figure.linears:
        pen.line([pixel(figure.points[name]) for name in linear.points], (*STROKE, 130), 8)
    for circle in figure.circles:
        pen.circle(pixel(figure.points[circle.center]), circle.radius * scale + 4, outline=(*STROKE, 130), width=8)
    for name, place in figure.points.items():
        colour, (x, y) = WRITTEN if name in figure.written else PRINTED, pixel(place)
        pen.circle((x, y), _DOT, colour)
        # A printed letter is mostly outside the figure, so ours goes inside.
        inwards = complex(image.width / 2 - x, image.height / 2 - y) or 1
        at = complex(x, y) + _LETTER * inwards / abs(inwards)
        pen.text((at.real, at.imag), name, colour, font, anchor="mm", stroke_width=3, stroke_fill="white")
    return Picture.of(image)
