"""Times the renderer against pyplot on generated textbook figures at 512 pixels.

Both sides start from a Figure, run the same layout, label placement included, and paint the same shapes. pyplot
reuses its figure and axes, and sets labels as plain text, which is less work than ours.
Times are CPU time, after a pass that warms both sides' caches.
"""

import argparse
import io
import json
import time
from collections.abc import Callable, Sequence
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Circle
from PIL import Image

from metareason_rl.data.problems import load_problems
from metareason_rl.figures import worker
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.layout import Layout
from metareason_rl.figures.render import AUXILIARY, GUIDE, INK, encode, render
from metareason_rl.figures.view import RenderStyle, View
from metareason_rl.geometry.environment import PRELOAD
from metareason_rl.geometry.generators.textbook import generate
from rollouts.sandbox import Sandbox

STYLE = RenderStyle()


@cache
def canvas(width: int, height: int) -> tuple[plt.Figure, plt.Axes]:
    page = plt.figure(figsize=(width / 72, height / 72), dpi=72)
    axes = page.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    axes.set_axis_off()
    return page, axes


def plot(figure: Figure) -> plt.Figure:
    view = View.of(figure, STYLE)
    layout = Layout(figure, STYLE, view)
    page, axes = canvas(view.width, view.height)
    for artist in (*axes.lines, *axes.patches, *axes.texts):
        artist.remove()

    def trace(polylines: Sequence[Sequence[complex]], **pen: object) -> None:
        # One artist for all of them, which is faster than the usual one each.
        if polylines:
            points = np.concatenate([[*polyline, complex("nan+nanj")] for polyline in polylines])
            axes.plot(points.real, points.imag, **pen)

    trace([stroke[:2] for stroke in layout.guides], color=GUIDE, linewidth=0.55 * STYLE.line_width)
    trace([stroke[:2] for stroke in layout.dashed], color=AUXILIARY, linewidth=STYLE.auxiliary_width, linestyle="--")
    trace([stroke[:2] for stroke in layout.solid], color=INK, linewidth=STYLE.line_width)
    trace(layout.marks, color=INK, linewidth=0.7 * STYLE.line_width)
    trace([layout.dots], color=INK, marker="o", markersize=5.5, linestyle="")
    for center, radius, _ in layout.circles:
        axes.add_patch(Circle((center.real, center.imag), radius, fill=False, linewidth=STYLE.line_width))
    for source, _, center, size in layout.texts:
        font = {"family": "STIXGeneral", "size": size, "style": "italic" if source in figure.points else "normal"}
        axes.text(center.real, center.imag, source, ha="center", va="center", parse_math=False, **font)
    return page


def pyplot_image(figure: Figure) -> Image.Image:
    page = plot(figure)
    page.canvas.draw()
    return Image.fromarray(np.asarray(page.canvas.buffer_rgba())).convert("RGB")


def pyplot_png(figure: Figure) -> bytes:
    page, buffer = plot(figure), io.BytesIO()
    page.savefig(buffer, format="png", pil_kwargs={"compress_level": 1})
    return buffer.getvalue()


def milliseconds(work: Callable[[Figure], object], figures: list[Figure], clock: Callable[[], float]) -> float:
    start = clock()
    for figure in figures:
        work(figure)
    return 1000 * (clock() - start) / len(figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="problems with figures; by default generated ones")
    source = parser.parse_args().data
    problems = [p for p in (load_problems(source) if source else generate(60)) if p.extra.get("figure")]
    figures = [Figure.from_json(problem.extra["figure"]) for problem in problems[:60]]
    plt.switch_backend("agg")
    plt.rcParams["figure.max_open_warning"] = 0
    sides: dict[str, Callable[[Figure], object]] = {
        "ours_ms": render,
        "pyplot_ms": pyplot_image,
        "ours_png_ms": lambda figure: encode(render(figure)),
        "pyplot_png_ms": pyplot_png,
    }
    passes = [{name: milliseconds(work, figures, time.process_time) for name, work in sides.items()} for _ in range(4)]
    result = {name: float(np.median([times[name] for times in passes[1:]])) for name in sides}
    with Sandbox(1, preload=PRELOAD) as sandbox:

        def round_trip(figure: Figure) -> bytes:
            return sandbox.call(worker.draw, figure, STYLE, View.of(figure, STYLE))

        # The work is in another process, so this one is wall time, of the least disturbed pass.
        result["sandbox_wall_ms"] = min(milliseconds(round_trip, figures, time.perf_counter) for _ in range(4))
    result["ratio_png"] = result["pyplot_png_ms"] / result["ours_png_ms"]
    result["ratio"] = result["pyplot_ms"] / result["ours_ms"]
    print(json.dumps({"figures": len(figures)} | {name: round(value, 2) for name, value in result.items()}))


if __name__ == "__main__":
    main()
