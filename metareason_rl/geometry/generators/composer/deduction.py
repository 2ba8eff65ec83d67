"""Finds all that follows from some givens, each fact by the way that draws least and then takes the fewest steps."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, count
from typing import NamedTuple, TypeVar

from metareason_rl.geometry.generators.composer import exact_numbers
from metareason_rl.geometry.generators.composer import theorems as theorems
from metareason_rl.geometry.generators.composer.levels import USUAL
from metareason_rl.geometry.generators.composer.scene import MOST_MOVES, Move, pair, parsed
from metareason_rl.geometry.generators.composer.scene_index import Board, kind, sides
from metareason_rl.geometry.generators.composer.steps import THEOREMS, Fact, Step, Theorem, on, parallel, ratio

F = TypeVar("F", bound=Fact)
TRANSFER = "So <>."
"""The text of a step that takes a value across a known ratio."""
MOST_DRAWN = 4
_MOST_JOINS = 2
"""For one step."""
_BOOKKEEPING = Theorem("bookkeeping", "", lambda board: ())


class Rule(NamedTuple):
    step: Step
    source: Theorem | Move | None
    """None for a value that is given."""
    mask: int
    """What this step alone needs."""
    cost: int = 0


class Known(NamedTuple):
    rule: Rule
    mask: int
    """What must still be drawn for this step and all those before it."""
    cost: int


class Deduction:
    def __init__(self, board: Board, most_cost: int = USUAL.most_cost) -> None:
        self.board, self._most_cost = board, most_cost
        self.rules: list[Rule] = []
        self._needs: dict[Fact, int | None] = {}
        self._waiting: defaultdict[Fact, list[int]] = defaultdict(list)
        for bit, move in board.scene.moves.items():
            self._add((Step(fact, (), "") for fact in self._facts(move)), move, board.scene.needs[bit])
        for theorem in THEOREMS:
            self._add(theorem.steps(board), theorem)
        self._add(list(self._bookkeeping()), _BOOKKEEPING)
        self._missing = [len(rule.step.premises) for rule in self.rules]
        self._axioms = [rule for rule in self.rules if not rule.step.premises]
        self.quantities = [fact for fact in self._waiting if isinstance(fact, str)]
        """Those from whose value something could follow."""

    def _facts(self, move: Move) -> Iterator[Fact]:
        b = self.board
        for first, sign, second in parsed(f"{move.facts} {move.implied}"):
            match sign:
                case "=" | ":":
                    yield ratio(*(b.angle(*name) if name[2:] else pair(*name) for name in (first, second)))
                case "∥":
                    yield parallel(b, first, second)
                case "⊥":
                    one, other = b.lines[pair(*first)], b.lines[pair(*second)]
                    [v] = set(one) & set(other)
                    yield from (b.angle(x, v, y) for x in b.rays[v] if x in one for y in b.rays[v] if y in other)
                case "∘":
                    yield from on(second, first)
                case "|":
                    yield "tangent", first, second
                case "°":
                    yield b.angle(*first)

    def _add(self, steps: Iterable[Step], source: Theorem | Move, base: int = 0) -> None:
        needs, masks = self._needs, self.board.masks
        cost = (1 if source.is_minor else 2) if isinstance(source, Theorem) else 0
        for step in steps:
            mask = base
            for fact in step.fact, *step.premises:
                if (fact_mask := needs[fact] if fact in needs else needs.setdefault(fact, self._need(fact))) is None:
                    break
                mask |= fact_mask
            else:
                for shape in step.seen.split():
                    for side in sides(shape):
                        mask |= masks[side]
                if (mask >> MOST_MOVES).bit_count() <= _MOST_JOINS:
                    for premise in step.premises:
                        self._waiting[premise].append(len(self.rules))
                    self.rules.append(Rule(step, source, mask, cost if step.text else 0))

    def _need(self, fact: Fact) -> int | None:
        """Returns what must be drawn to speak of a fact, or None if its number is too untidy to speak of."""
        b = self.board
        if isinstance(fact, str):
            return b.needs(fact) if b.tidy(fact) else None
        relation, first, second = fact
        match relation:
            case "ratio" if not exact_numbers.fraction(b.value(first) / b.value(second)):
                return None
            case "ratio" | "parallel":
                return b.needs(first) | b.needs(second)
            case "on":
                return b.masks["∘" + first] | b.masks[second]
            case "tangent":
                return 0
        return b.needs("#" + first) | b.needs("#" + second)

    def _bookkeeping(self) -> Iterator[Step]:
        """Links each ratio that some theorem speaks of with the two values, and with other ratios."""
        b = self.board
        partners: dict[str, dict[str, None]] = {}
        for fact, need in self._needs.items():
            if need is None or isinstance(fact, str) or fact[0] != "ratio":
                continue
            _, first, second = fact
            if first == second:
                yield Step(fact, (), "")
                continue
            if b.tidy(first) and b.tidy(second):
                yield Step(fact, (first, second), "")
                for x, y in (first, second), (second, first):
                    p, q = exact_numbers.fraction(b.value(x) / b.value(y)) or (0, 0)
                    formula = "a" if p == q else f"{p} · a" if q == 1 else f"[{p}]/[{q}] · a"
                    yield Step(x, (y, fact), TRANSFER, formula)
            if not (kind(first) == "angle" and b.measures(first, 90)):  # Right angles are linked by their value.
                partners.setdefault(first, {})[second] = partners.setdefault(second, {})[first] = None
        for middle, others in partners.items():
            for first, second in combinations(others, 2):
                if second in partners[first]:
                    yield Step(
                        ratio(first, second), (ratio(first, middle), ratio(middle, second)), "Since <0> and <1>, <>."
                    )

    def independent(self, candidates: Iterable[F], barred: int) -> Iterator[F]:
        """Yields each of the candidates that does not follow from those before it."""
        known: set[Fact] = set()
        missing, fresh = self._missing.copy(), [rule.step.fact for rule in self._axioms if not rule.mask & barred]
        for candidate in candidates:
            while fresh:
                if (fact := fresh.pop()) not in known:
                    known.add(fact)
                    for number in self._waiting.get(fact, ()):
                        missing[number] -= 1
                        if not missing[number] and not (rule := self.rules[number]).mask & barred:
                            fresh.append(rule.step.fact)
            if candidate not in known:
                fresh.append(candidate)
                yield candidate

    def derive(self, givens: Iterable[str], drawn: int, barred: int, goal: Fact = "") -> dict[Fact, Known]:
        """Returns every fact that follows from the givens, with its cheapest derivation.

        The figure already has what is in `drawn`, and nothing in `barred` may be added. It stops at a `goal`.
        """
        known: dict[Fact, Known] = {}
        missing, order, keep = self._missing.copy(), count(), ~drawn
        first = [Rule(Step(given, (), ""), None, self.board.needs(given)) for given in givens]
        first += [rule for rule in self._axioms if not rule.mask & keep & barred]
        queue = [((rule.mask & keep).bit_count(), rule.cost, next(order), rule.mask & keep, rule) for rule in first]
        heapq.heapify(queue)
        while queue and goal not in known:
            _, cost, _, mask, rule = heapq.heappop(queue)
            if (fact := rule.step.fact) in known:
                continue
            known[fact] = Known(rule, mask, cost)
            for number in self._waiting.get(fact, ()):
                missing[number] -= 1
                if not missing[number] and (ready := self.rules[number]).step.fact not in known:
                    mask, cost = ready.mask & keep, ready.cost
                    for premise in ready.step.premises:
                        _, needed, spent = known[premise]
                        mask, cost = mask | needed, cost + spent
                    if not mask & barred and mask.bit_count() <= MOST_DRAWN and cost <= self._most_cost:
                        heapq.heappush(queue, (mask.bit_count(), cost, next(order), mask, ready))
        return known


def proof(known: dict[Fact, Known], goal: Fact) -> list[Rule]:
    """Returns the steps to a goal, in the order of a solution: what needs less drawing comes first."""
    rules: dict[Fact, Rule] = {}

    def reach(fact: Fact) -> None:
        if fact not in rules:
            rule = known[fact].rule
            for premise in sorted(rule.step.premises, key=lambda premise: known[premise].mask.bit_count()):
                reach(premise)
            rules[fact] = rule

    reach(goal)
    return list(rules.values())
