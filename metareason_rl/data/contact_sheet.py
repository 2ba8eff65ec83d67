"""Draws a page of sampled problems or traces. Pillow sets the text, so none of it is read as markup."""

import io
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import matplotlib
from matplotlib.font_manager import findSystemFonts
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from metareason_rl.data.check_report import plain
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
SAMPLE, COLUMNS = 12, 3
SIDE, GAP, FONT_SIZE, LINE = 300, 12, 14, 19  # pixels
TEXT_WIDTH = 2 * SIDE + GAP
ROWS = (1, 5, 2)  # lines of text for the id, the question and the answer


@dataclass(frozen=True)
class Card:
    pictures: tuple[Picture | str, Picture | str]
    """Each a picture, or the reason that there is none."""
    id: str
    question: str
    answer: str


def sample(items: Sequence[T], seed: int) -> list[T]:
    """Returns a seeded sample of the items for the sheet, in their order."""
    return [items[index] for index in sorted(random.Random(seed).sample(range(len(items)), min(SAMPLE, len(items))))]


def problem_card(problem: Problem, sandbox: Sandbox) -> Card:
    """Returns a problem's card on the sheet: its picture, its figure's render, its question and its answer."""
    render: Picture | str = "no figure"
    if "figure" in problem.extra:
        figure, style = Figure.from_json(problem.extra["figure"]), RenderStyle()
        ground = under_figure(problem, figure, style.size, style.size)
        try:
            render = Picture(sandbox.call(worker.draw, figure, style, View.of(figure, style), ground))
        except SandboxError:
            render = "the figure failed to render"
    original = load_original(problem, SIDE) if problem.image else "no picture"
    answer = " ; ".join(problem.answer) if isinstance(problem.answer, tuple) else problem.answer or "none (a proof)"
    if problem.choices:
        answer += " | choices: " + " ".join(f"({chr(65 + i)}) {choice}" for i, choice in enumerate(problem.choices))
    return Card((original, render), problem.id, problem.question, f"Answer: {answer}")


def trace_card(trace: Trace) -> Card:
    """Returns a trace's card on the sheet: its first and last pictures, its question and its ending."""
    pictures = [picture for message in trace.messages for picture in message.pictures]
    pair = pictures[0] if pictures else "no picture", pictures[-1] if pictures[1:] else "no later picture"
    question = next(message.text for message in trace.messages if message.role == "user")
    return Card(pair, f"{trace.id} ({trace.kind})", question, f"Ends: {trace.messages[-1].text[-120:]}")


def write_sheet(cards: Sequence[Card], path: Path) -> int:
    """Writes the cards as one picture. Returns how many distinct characters no installed font could show."""
    texts = [[plain(" ".join(text.split()), 600) for text in (card.id, card.question, card.answer)] for card in cards]
    characters = set("…").union(*(text for lines in texts for text in lines))
    default = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
    found, base = _fonts(characters, default), ImageFont.truetype(default, FONT_SIZE)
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
        for text, rows, colour in zip(texts[index], ROWS, ("navy", "black", "darkgreen"), strict=True):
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
