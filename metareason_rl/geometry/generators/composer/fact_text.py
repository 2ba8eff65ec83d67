"""Writes quantities and facts as text, in the shorthand of `notation.latex`."""

import re
from collections.abc import Sequence

from metareason_rl.geometry.generators.composer import exact_numbers
from metareason_rl.geometry.generators.composer.scene_index import Board, kind
from metareason_rl.geometry.generators.composer.steps import Fact, Step


def symbol(quantity: str) -> str:
    """Returns how a quantity is written in a formula, such as `∠ABC`."""
    match kind(quantity):
        case "radius":
            return "r"
        case "angle":
            return f"∠{quantity}"
        case "area":
            return rf"\text{{area}}({quantity[1:]})"
        case "arc":
            return rf"\text{{arc }}{quantity[1]}{quantity[3]}"
    return quantity


def terms(board: Board, first: str, second: str) -> tuple[int, int]:
    """Returns the ratio of two quantities as two whole numbers."""
    found = exact_numbers.fraction(board.value(first) / board.value(second))
    assert found, "only tidy ratios become facts"
    return found


def statement(board: Board, fact: Fact) -> str:
    """Returns a fact as text, such as `$AB = 5$`."""
    if isinstance(fact, str):
        return f"${symbol(fact)} = {board.tidy(fact)}$"
    relation, first, second = fact
    if relation == "ratio":
        if first == second:
            return f"${symbol(first)}$ is shared"
        (p, q), x, y = terms(board, first, second), symbol(first), symbol(second)
        if min(p, q) > 1:
            return f"${x} : {y} = {p} : {q}$"
        return f"${x} = {y}$" if p == q else f"${x} = {p} · {y}$" if p > q else f"${y} = {q} · {x}$"
    return {
        "parallel": f"${first} ∥ {second}$",
        "similar": f"$△{first} ∼ △{second}$",
        "congruent": f"$△{first} ≅ △{second}$",
        "on": f"${second}$ lies on the circle",
        "tangent": f"${first}$ is a tangent",
    }[relation]


def sentence(board: Board, step: Step, previous: Fact | None) -> str:
    """Returns one step of a solution as a sentence.

    `previous` is what the sentence before this one showed, if that was a step too.
    """
    text = step.text
    if previous is None:
        text = re.sub("^(Then|So) <>", "We have <>", text)
    elif step.premises and step.premises[0] == previous:
        text = re.sub("^Since <0>, ", "So ", text).replace("Since <0> and <1>, <>", "With <1>, this gives <>")
    conclusion = calculation(board, step) if step.formula else statement(board, step.fact)
    return re.sub(
        r"<(\d?)>", lambda slot: statement(board, step.premises[int(slot[1])]) if slot[1] else conclusion, text
    )


def calculation(board: Board, step: Step, short: bool = False) -> str:
    """Returns a step's calculation as text: in symbols unless `short`, then in numbers, then its value."""
    operands = [premise for premise in step.premises if isinstance(premise, str)]
    values = [str(board.tidy(operand)) for operand in operands]
    chain = [symbol(str(step.fact)), _filled(step.formula, list(map(symbol, operands))), _filled(step.formula, values)]
    if short:
        chain = chain[::2]
    return f"${' = '.join(dict.fromkeys([*chain, str(board.tidy(str(step.fact)))]))}$"


def _filled(formula: str, operands: Sequence[str]) -> str:
    def fill(slot: re.Match[str]) -> str:
        text = operands["abcd".index(slot[1])]
        bracketed = not text.isalnum() if slot[2] else bool(re.search(" [+-] ", text)) and formula != "a"
        return f"({text}){slot[2]}" if bracketed else text + slot[2]

    return re.sub("([a-d])(²?)", fill, formula)
