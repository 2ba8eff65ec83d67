"""A problem's own picture, as a model is shown it."""

from pathlib import Path

from PIL import Image, ImageOps

from metareason_rl.figures.figure import Figure
from rollouts.errors import BadProblem
from rollouts.messages import Picture, on_white
from rollouts.trajectory import Problem


def load_original(problem: Problem, longest: int, least: int = 0) -> Picture:
    """The problem's own picture, upright. Its longer side is at most `longest`, and else is enlarged to `least`."""
    image = upright(problem, longest)
    if (factor := min(least, longest) / max(image.size)) > 1:
        image = image.resize((round(image.width * factor), round(image.height * factor)), Image.Resampling.LANCZOS)
    return Picture.of(image)


def under_figure(problem: Problem, figure: Figure, longest: int, least: int) -> Picture | None:
    """The picture that the figure is to be drawn on, if it lies on one."""
    if not (figure.picture and problem.image):
        return None
    picture, (width, height) = load_original(problem, longest, least), figure.picture
    own = picture.open().size
    if abs(own[1] * width / height - own[0]) > 0.02 * own[0] + 1 + width / height:
        size = f"{width:g} × {height:g}"
        raise BadProblem(f"problem {problem.id}: its figure lies on a picture of {size}, and not on {problem.image}")
    return picture


def upright(problem: Problem, longest: int) -> Image.Image:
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
        return on_white(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadProblem(f"problem {problem.id}: cannot read the picture {path}: {error}") from error
