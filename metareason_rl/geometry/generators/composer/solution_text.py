"""Writes a solution as a teacher would: why a line is worth drawing, what it shows, and each step."""

from collections.abc import Iterator
from itertools import groupby

from metareason_rl.geometry.generators.composer.deduction import TRANSFER, Rule
from metareason_rl.geometry.generators.composer.fact_text import calculation, sentence, statement
from metareason_rl.geometry.generators.composer.question_text import Question
from metareason_rl.geometry.generators.composer.scene import Move, pair
from metareason_rl.geometry.generators.composer.scene_index import sides
from metareason_rl.geometry.generators.composer.solved_question import Solved
from metareason_rl.geometry.generators.composer.steps import Fact
from metareason_rl.geometry.generators.notation import listed
from metareason_rl.geometry.generators.passage import Passage

_NOTHING_TO_DRAW = (
    "The figure already has every line that is needed, so there is nothing to draw.",
    "No extra line is needed here.",
    "The shapes that are already drawn are enough.",
)
_STUCK = (
    "The lines that are drawn do not link the givens to what is asked.",
    "No shape in the figure leads to the answer yet.",
    "The figure needs something more.",
)


def passages(solved: Solved, question: Question) -> list[Passage]:
    """Writes the solution as one passage for each turn.

    Each but the first begins with a sentence on what the new picture shows.
    """
    board, rng = solved.board, solved.board.scene
    turns, there = [Passage()], solved.drawn
    if question.read_off:
        turns[0].sentences.append(f"{rng.choice('The picture gives', 'From the figure,')} {listed(question.read_off)}.")
    if not solved.constructions:
        turns[0].sentences.append(rng.pick(_NOTHING_TO_DRAW))
    previous: Fact | None = None
    for drawing, items in groupby(_told(solved, question), lambda item: isinstance(item, int)):
        group = list(items)
        if drawing:
            new = [bit for bit in group if isinstance(bit, int)]
            moves, there = [solved.constructions[bit] for bit in new], there | sum(new)
            stuck = rng.pick(_STUCK)
            lead = [stuck] if len(turns) == 1 and rng.chance(0.5) else []
            turns[-1].sentences += [" ".join([*lead, *_orders(solved, new)])]
            turns[-1].calls += [call for move in moves for call in move.calls]
            sights = listed([_sight(solved, bit, there) for bit in new])
            turns.append(Passage([f"{rng.choice('The new picture shows', 'The picture now shows')} {sights}."]))
            previous = None
        for rule in (item for item in group if isinstance(item, Rule)):
            if isinstance(move := rule.source, Move):
                facts = [statement(board, other.step.fact) for other in solved.rules if other.source is move]
                turns[-1].sentences.append(f"Since {move.because}, {listed(facts)}.")
                previous = None
            else:
                told = turns[-1].sentences
                if rule.step.text == TRANSFER and rule.step.premises[1] == previous:
                    told[-1] = f"{told[-1][:-1]}, which gives {calculation(board, rule.step, short=True)}."
                else:
                    told.append(sentence(board, rule.step, previous))
                previous = rule.step.fact
    return turns


def _told(solved: Solved, question: Question) -> Iterator[Rule | int]:
    """Yields the steps and constructions that the solution's text spells out.

    A shape's properties are told together, when the first is needed. What the question says is not told again.
    """
    untold = [move for move in solved.stated if move.because and move not in question.marked]
    for item in solved.plan:
        if isinstance(item, int) or item.step.text:
            yield item
        elif item.source in untold:
            untold.remove(item.source)
            yield item


def _orders(solved: Solved, new: list[int]) -> Iterator[str]:
    """Yields the sentences that announce new constructions. Constructions that serve one aim are announced together."""
    for aim, serving in groupby(new, solved.aim):
        moves = [solved.constructions[bit] for bit in serving]
        joins = [f"${move.lines}$" for move in moves if move.calls[0][0] == "draw_segment"]
        yield from (move.order for move in moves if move.calls[0][0] != "draw_segment")
        if joins:
            yield f"Join {listed(joins)}."
        yield f"{solved.board.scene.choice('This will', 'The aim is to', 'That should')} {aim}."


def _sight(solved: Solved, bit: int, there: int) -> str:
    board, move = solved.board, solved.constructions[bit]
    if move.circle:
        through = [f"${p}$" for p in board.scene.on_circle(move.circle[0]) if not board.masks[p] & ~there]
        return f"a circle that seems to pass through {listed(through)}"
    for new in move.points:
        line = [name for name in board.lines[pair(*move.lines[:2])] if not board.masks[name] & ~there]
        if 0 < (place := line.index(new)) < len(line) - 1:
            return f"${new}$ between ${line[place - 1]}$ and ${line[place + 1]}$"
        near, far = line[1:3] if place == 0 else line[-2:-4:-1]
        return f"${new}$ beyond ${near}$ on line ${far}{near}$"
    for rule in solved.rules:
        shape = rule.step.seen.partition(" ")[0]
        if len(shape) == 3 and move.lines in sides(shape) and not board.needs("#" + shape) & ~there:
            return f"${move.lines}$ as a side of triangle ${shape}$"
    return f"the segment ${move.lines}$"
