"""Writes what a problem shows and says: its question, its labels and marks, and the same conditions as data."""

from typing import Any

from metareason_rl.geometry.generators.composer.fact_text import statement, symbol, terms
from metareason_rl.geometry.generators.composer.scene import Move, pair, parsed
from metareason_rl.geometry.generators.composer.scene_index import Board, kind
from metareason_rl.geometry.generators.composer.solved_question import Solved
from metareason_rl.geometry.generators.notation import listed

_OPENINGS = ("In the figure, ", "In the diagram, ", "As shown in the figure, ", "In the figure shown, ")
_POINTERS = (
    "Use what is marked in the figure.",
    "Further information is marked in the figure.",
    "The figure gives the remaining information.",
)
_REQUESTS = ("find {}.", "find {}.", "determine {}.", "calculate {}.", "work out {}.", "what is {}?")


def measured(quantity: str) -> dict[str, Any]:
    """Returns a quantity as JSON, by its kind and its points."""
    return {"kind": kind(quantity), "points": list(quantity.lstrip("#~"))}


class Question:
    def __init__(self, solved: Solved) -> None:
        self._solved, self._board, self._rng = solved, solved.board, solved.board.scene
        self.labels: list[dict[str, Any]] = []
        self.marks: list[dict[str, Any]] = []
        self.givens: list[dict[str, Any]] = []
        self.read_off: list[str] = []
        """What only the picture says, as statements."""
        self.marked: list[Move] = []
        self._stated = {name for move in solved.stated for name in move.points}
        self._pictured = self._rng.chance(0.55)
        clauses = list(map(self._clause, solved.stated))
        values = {given: text for given in self._rng.shuffled(solved.givens) if (text := self._value(given))}
        self.text = self._worded(clauses, values, self._request())

    def _clause(self, move: Move) -> str:
        facts, rng = parsed(move.facts), self._rng
        can_mark = bool(move.plain) and all(self._can_mark(*fact) for fact in facts)
        only = can_mark and self._pictured and rng.chance(0.4)
        self.givens += [
            {"kind": "collinear", "points": list(word), "shown": "question"} for word in move.lines.split() if word[2:]
        ]
        for first, sign, second in facts:
            self.givens.append(
                _condition(self._board, first, sign, second) | {"shown": "picture" if only else "question"}
            )
            if only or (can_mark and rng.chance(0.8 if sign == "⊥" else 0.3)):
                self._mark(first, sign, second)
            if only:
                self.read_off.append(f"${symbol(first)} {sign} {symbol(second)}$")
        if only:
            self.marked.append(move)
            return move.plain
        return rng.pick(move.says)

    def _is_whole(self, name: str) -> bool:
        """Returns whether no point of the figure divides a side, and no stroke an angle, so that a mark is clear."""
        board = self._board
        if len(name) == 2:
            return not any(pair(p, q) == pair(*name) and m in self._stated for p, m, q in board.betweens)
        return not any(
            large == board.angle(*name)
            and board.measures(large, board.value(middle) + board.value(small))
            and not board.needs(small) & ~self._solved.drawn
            and not board.needs(middle) & ~self._solved.drawn
            for large, middle, small in board.fans
        )

    def _can_mark(self, first: str, sign: str, second: str) -> bool:
        if sign != "=":
            return sign in "∥⊥"
        taken = [set(at) for mark in self.marks for at in mark["at"]]
        return all(self._is_whole(name) and set(name) not in taken for name in (first, second))

    def _mark(self, first: str, sign: str, second: str) -> None:
        if sign == "⊥":
            lines = [
                [name for name in self._board.lines[pair(*side)] if name in self._stated] for side in (first, second)
            ]
            [vertex] = set(lines[0]) & set(lines[1])
            a, b = (next(name for name in side if name != vertex) for side in (first, second))
            self.labels.append({"text": "90°", "at": [a, vertex, b]})
        else:
            type_ = "parallel" if sign == "∥" else "equal_angles" if first[2:] else "equal_sides"
            for mark in self.marks:  # Three equal sides share one mark, or one of them would bear two.
                new = [list(name) for name in (first, second) if list(name) not in mark["at"] + _reversed(mark["at"])]
                if mark["type"] == type_ and len(new) < 2:
                    mark["at"] += new
                    return
            self.marks.append({"type": type_, "at": [list(first), list(second)]})

    def _value(self, given: str) -> str | None:
        """Returns the words in which the question gives a value, or None if only the picture gives it."""
        board, rng, text = self._board, self._rng, str(self._board.tidy(given))
        can_label = kind(given) == "length" or (kind(given) == "angle" and self._is_whole(given))
        only = can_label and self._pictured and rng.chance(0.85)
        if only or (can_label and self._is_whole(given) and rng.chance(0.6)):
            self.labels.append({"text": text, "at": list(given)})
        self.givens.append(
            measured(given) | {"value": round(board.value(given), 10), "shown": "picture" if only else "question"}
        )
        if only:
            self.read_off.append(statement(board, given))
            return None
        return statement(board, given) if kind(given) in ("length", "angle") else f"{_noun(given)} is ${text}$"

    def _request(self) -> str:
        board, rng, goal = self._board, self._rng, self._solved.goal
        if not isinstance(goal, str):
            first, second = rng.shuffled(goal[1:])
            (p, q), as_fraction = terms(board, first, second), kind(first) == "length" and rng.chance(0.5)
            self.asked, self.value = {"kind": "ratio", "of": [measured(first), measured(second)]}, p / q
            self.answer = f"{p}:{q}" if not as_fraction else str(p) if q == 1 else rf"\frac{{{p}}}{{{q}}}"
            if kind(first) == "area":
                return f"the ratio of {_noun(first)} to {_noun(second)}"
            return f"the value of ${first}/{second}$" if as_fraction else f"the ratio ${first} : {second}$"
        self.asked, self.value, self.answer = measured(goal), board.value(goal), str(board.tidy(goal))
        if kind(goal) == "arc":
            self.marks.append({"type": "arc", "at": [list(goal[1:])]})
        if kind(goal) == "area" and rng.chance(0.5):
            self.marks.append({"type": "shading", "at": [list(goal[1:])]})
            return rng.choice(
                "the area of the shaded region", "the shaded area", _noun(goal).replace("of ", "of the shaded ")
            )
        return f"${symbol(goal)}$" if kind(goal) in ("length", "angle") and rng.chance(0.25) else _noun(goal)

    def _worded(self, clauses: list[str], values: dict[str, str], request: str) -> str:
        rng, shape = self._rng, self._solved.stated[0]
        on_shape = [given for given in values if kind(given) in ("length", "angle") and set(given) <= set(shape.points)]
        if on_shape and "=" not in clauses[0] and " and " not in clauses[0] and rng.chance(0.6):
            clauses[0] += rng.choice(", where ", ", in which " if "O" not in shape.points else ", and ") + listed(
                [values.pop(given) for given in on_shape]
            )
        opening = rng.pick(_OPENINGS) if self.read_off or rng.chance(0.7) else ""
        sentences = [f"{clause}." for clause in (opening + clauses[0], *clauses[1:])]
        if self.read_off and rng.chance(0.6):
            sentences.append(rng.pick(_POINTERS))
        request = rng.pick(_REQUESTS).format(request)
        if values:
            form = rng.choice("If {}, {}", "Given that {}, {}", "It is known that {}. {}")
            request = form.format(listed(list(values.values())), _capital(request) if "." in form else request)
        return " ".join(map(_capital, [*sentences, request]))


def _reversed(things: list[list[str]]) -> list[list[str]]:
    return [thing[::-1] for thing in things]


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _noun(quantity: str) -> str:
    match kind(quantity):
        case "radius":
            return "the radius of the circle"
        case "length":
            return f"the length of ${quantity}$"
        case "angle":
            return f"the measure of $∠{quantity}$"
        case "arc":
            return f"the length of minor arc ${quantity[1]}{quantity[3]}$"
    return f"the area of {'quadrilateral' if quantity[4:] else 'triangle'} ${quantity[1:]}$"


def _condition(board: Board, first: str, sign: str, second: str) -> dict[str, Any]:
    match sign:
        case "=" | ":":
            p, q = terms(board, first, second)
            return {"kind": "ratio", "of": [measured(first), measured(second)], "value": p / q}
        case "∘":
            return {"kind": "on_circle", "points": [first, second]}
        case "|":
            return {"kind": "perpendicular", "points": [*first, first[1], second]}
    return {"kind": "parallel" if sign == "∥" else "perpendicular", "points": [*first, *second]}
