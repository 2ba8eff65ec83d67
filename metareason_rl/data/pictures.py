"""A problem's own picture, as a model is shown it."""

from pathlib import Path

from PIL import Image, ImageOps

from rollouts.errors import BadProblem
from rollouts.messages import Picture
from rollouts.trajectory import Problem


def load_original(problem: Problem, longest: int) -> Picture:
    """The problem's own picture, upright and no larger than `longest`."""
    path = Path(problem.image or "")
    if not path.is_file():
        raise BadProblem(f"problem {problem.id}: the picture {path} is not a file")
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I;16"):
            # Converting 16-bit grey clips it, which turns all but pure black to white.
            image = image.point(lambda value: value / 257).convert("L")
        # Palette and one-bit pictures would be shrunk by dropping pixels, and thin lines with them.
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image.thumbnail((longest, longest), Image.Resampling.LANCZOS)
        return Picture.of(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadProblem(f"problem {problem.id}: cannot read the picture {path}: {error}") from error
