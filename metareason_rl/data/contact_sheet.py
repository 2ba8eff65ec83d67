"""Draws a page of sampled problems or traces. Pillow sets the text, so none of it is read as markup."""

import io
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

from matplotlib.font_manager import findSystemFonts
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from metareason_rl.data.check_report import plain
from metareason_rl.data.confidence import DOUBTS, confidence_of, least_sure_first
from metareason_rl.data.decisions import verdict_of
from metareason_rl.data.overlay import FONT, overlay
from metareason_rl.data.pictures import load_original, under_figure
from metareason_rl.data.traces import Trace
from metareason_rl.figures import worker
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.view import RenderStyle, View
from metareason_rl.files.writing import write_file
from rollouts.messages import Picture
from rollouts.sandbox import Sandbox, SandboxError
from rollouts.trajectory import Problem

T = TypeVar("T")
SAMPLE, LEAST_SURE, COLUMNS = 12, 9, 3
SIDE, GAP, FONT_SIZE, LINE = 300, 12, 14, 19  # pixels
TEXT_WIDTH = 2 * SIDE + GAP
ROWS = (1, 2, 5, 2)  # lines of text for the id, the note, the question and the answer
COLOURS = ("navy", "mediumvioletred", "black", "darkgreen")


@dataclass(frozen=True)
class Card:
    pictures: tuple[Picture | str, Picture | str]
    """Each a picture, or the reason that there is none."""
    id: str
    question: str
    answer: str
    note: str = ""


def sample(items: Sequence[T], seed: int, count: int = SAMPLE) -> list[T]:
    """Returns a seeded sample of the items for the sheet, in their order."""
    return [items[index] for index in sorted(random.Random(seed).sample(range(len(items)), min(count, len(items))))]


def chosen_problems(problems: Sequence[Problem], seed: int) -> list[Problem]:
    """Returns the problems for the sheet: the least sure figures that nobody has reviewed, then a sample of others."""
    unreviewed = [problem for problem in problems if confidence_of(problem) is not None and not verdict_of(problem)]
    least_sure = sorted(unreviewed, key=least_sure_first)[:LEAST_SURE]
    shown = {problem.id for problem in least_sure}
    others = sample([problem for problem in problems if problem.id not in shown], seed, SAMPLE - len(least_sure))
    return least_sure + sorted(others, key=least_sure_first)


def problem_card(problem: Problem, sandbox: Sandbox) -> Card:
    """Returns a problem's card on the sheet: its picture under its figure, the figure's render, and its text."""
    original: Picture | str = load_original(problem, SIDE) if problem.image else "no picture"
    render: Picture | str = "no figure"
    if "figure" in problem.extra:
        figure, style = Figure.from_json(problem.extra["figure"]), RenderStyle()
        ground = under_figure(problem, figure, style.size, style.size)
        if ground:
            original = overlay(ground, figure)
        try:
            render = Picture(sandbox.call(worker.draw, figure, style, View.of(figure, style), ground))
        except SandboxError:
            render = "the figure failed to render"
    answer = " ; ".join(problem.answer) if isinstance(problem.answer, tuple) else problem.answer or "none (a proof)"
    if problem.choices:
        answer += " | choices: " + " ".join(f"({chr(65 + i)}) {choice}" for i, choice in enumerate(problem.choices))
    return Card((original, render), problem.id, problem.question, f"Answer: {answer}", _note(problem))


def _note(problem: Problem) -> str:
    if verdict := verdict_of(problem):
        return f"Reviewed: {verdict}"
    if (confidence := confidence_of(problem)) is None:
        return ""
    doubts = problem.extra.get(DOUBTS)
    return f"Confidence {confidence:.2f}" + (f": {doubts}" if doubts else "")


def trace_card(trace: Trace) -> Card:
    """Returns a trace's card on the sheet: its first and last pictures, its question and its ending."""
    pictures = [picture for message in trace.messages for picture in message.pictures]
    pair = pictures[0] if pictures else "no picture", pictures[-1] if pictures[1:] else "no later picture"
    question = next(message.text for message in trace.messages if message.role == "user")
    return Card(pair, f"{trace.id} ({trace.kind})", question, f"Ends: {trace.messages[-1].text[-120:]}")


def write_sheet(cards: Sequence[Card], path: Path) -> int:
    """Writes the cards as one picture. Returns how many distinct characters no installed font could show."""
    fields = [(card.id, card.note, card.question, card.answer) for card in cards]
    texts = [[plain(" ".join(text.split()), 600) for text in lines] for lines in fields]
    characters = set("…").union(*(text for lines in texts for text in lines))
    found, base = _fonts(characters, FONT), ImageFont.truetype(FONT, FONT_SIZE)
    fonts = dict.fromkeys(characters, base) | found
    width, height = TEXT_WIDTH + 2 * GAP, SIDE + 3 * GAP + LINE * sum(ROWS)
    sheet = Image.new("RGB", (width * min(COLUMNS, len(cards)), height * -(-len(cards) // COLUMNS)), "white")
    pen = ImageDraw.Draw(sheet)
    for index, card in enumerate(cards):
        left, top = index % COLUMNS * width, index // COLUMNS * height
        pen.rectangle((left, top, left + width, top + height), outline="silver")
        for side, picture in enumerate(card.pictures):
            x, y = left + GAP + side * (SIDE + GAP), top + GAP
            if isinstance(fitted := _fitted(picture), str):
                pen.text((x + SIDE / 2, y + SIDE / 2), fitted, "gray", base, anchor="mm")
            else:
                sheet.paste(fitted, (x + (SIDE - fitted.width) // 2, y + (SIDE - fitted.height) // 2))
        baseline = top + SIDE + 2 * GAP
        for text, rows, colour in zip(texts[index], ROWS, COLOURS, strict=True):
            for line in _wrapped(text, fonts, rows):
                baseline, advance = baseline + LINE, 0.0
                for character in line:
                    pen.text((left + GAP + advance, baseline), character, colour, fonts[character], anchor="ls")
                    advance += fonts[character].getlength(character)
    sheet.save(png := io.BytesIO(), "PNG")
    write_file(path, png.getvalue())
    return len(characters) - len(found)


def _fitted(picture: Picture | str) -> Image.Image | str:
    if isinstance(picture, str):
        return picture
    try:
        image = Picture.of(picture.open()).open()
    except OSError:
        return "the picture cannot be read"
    scale = SIDE / max(image.size)
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS)


def _fonts(characters: Iterable[str], default: str) -> dict[str, ImageFont.FreeTypeFont]:
    """Returns, for each character, the first font that has it. The one that ships with Matplotlib has no Chinese."""
    fonts: dict[str, ImageFont.FreeTypeFont] = {}
    missing = set(characters)
    for path in (default, *sorted(findSystemFonts())):
        try:
            face, font = FT2Font(path), ImageFont.truetype(path, FONT_SIZE)
        except (OSError, RuntimeError):
            continue  # a damaged font, or one with fixed sizes
        fonts |= {character: font for character in missing if face.get_char_index(ord(character))}
        if not (missing := missing - fonts.keys()):
            break
    return fonts


def _wrapped(text: str, fonts: dict[str, ImageFont.FreeTypeFont], rows: int) -> list[str]:
    lines: list[str] = []
    while text and len(lines) < rows:
        widths = accumulate(fonts[character].getlength(character) for character in text)
        end = max(1, sum(width <= TEXT_WIDTH - FONT_SIZE for width in widths))
        if end < len(text) and (space := text.rfind(" ", end * 3 // 4, end)) > 0:
            end = space + 1
        lines.append(text[:end])
        text = text[end:]
    return [*lines[:-1], lines[-1] + "…"] if text else lines
