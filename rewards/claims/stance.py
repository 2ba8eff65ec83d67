"""Tells what a solution asserts from what it only supposes, denies, offers as a choice, or takes back."""

import bisect
import re
from collections.abc import Sequence

from rewards.claims.reading import Claim, Reading

_REACH = 2000
"""The characters over which a supposition or a correction is followed."""
_IF = (
    r"if(?! (?:we|you|I) (?:draw|drop|let|extend|join|connect|call|denote|look|use|add|sub|plug|apply))"
    r"(?! [^,]{1,30}(?:[=≐]|\bis) ?[a-z],)"
)
"""An "if" that supposes something, and does not only draw a line or name a length."""
_HEDGE = re.compile(
    rf"(?i)\b(?:{_IF}"
    r"|suppos\w+|assum\w+|whether|unless|maybe|perhaps|possibly|might|may|could|would|were|guess\w*|try|trying|test"
    r"|tempt\w+|thought|seems?|looks? like|appears?|otherwise|either|wlog|without loss|in (?:that|the other) case"
    r"|case \w\b"
    r"|when \w{1,3} ?=|options?|choices?|claims?|says|for example|for instance|e\.g|say|imagine|pretend|at first)\b"
    r"|\b(?:(?:other|second|negative) (?:root|solution|value)|I (?:wrote|said|claimed)|mistakenly|wrongly|naively)\b"
    r"|另一[个种]?[根解]|误[以认把将]"
    r"|若|如果|假[设如定]|是否|可能|也许|猜|不妨|[尝试]试|否则|选项|情[况形]|当[^,;]{1,20}时|以为|看起来"
    r"|(?:^|\n) ?;?\(?[A-E][.):] "
)
_DENIAL = re.compile(
    r"(?i)\b(?:not|no|never|cannot|neither|nor|instead of|rather than|need|needs|want|requires?|mistake|error"
    r"|check if)\b|n't"
    r"|[不没未非](?!难)|无法|要[使证]|[只需]需?[证要]"
)
_CLAUSE = re.compile(r"(?i)[,;:]|\b(?:so|but|thus|hence|therefore|since|because)\b|所以|因此|但")
_CHOICE = re.compile(r"(?i)\bor\b(?! (?:about|approx|roughly|equiv))|或")
_LET = re.compile(r"(?i)(?:\b(?:let|set|take|taking|choose|pick|put|say)(?: the)? |[设令取] ?)$")
_SUPPOSITION = re.compile(
    rf"(?i)\b(?:(?P<lasting>suppos\w+|assum\w+|wlog|without loss|imagine|pretend|special case)|{_IF}|try|case \w"
    rf"|what if)\b"
    r"|(?P<chinese>假[设如定]|不妨)|若|如果"
)
_OWN_SCALE = re.compile(
    r"(?i)(?:\b(?:let(?!'s| me| us)|set|take|taking|choose|scale|normali[sz]e)\b"
    r"|[设令取])[^.,;=\n]{0,40}"
    r"(?:\b(?:be|as|to|side|length|radius) |[为是≐=] ?)\d+(?![\d.]* ?[a-z°*/](?![a-z]))|unit (?:circle|square|side"
    r"|length)"
)
_SPECIAL = re.compile(
    r"(?i)\d|isosceles|equilateral|square|right|coincid|special|symmetr|diameter|midpoint|等[腰边]|特殊|重合"
)
_REFUTATION = re.compile(
    r"(?i)\b(?:contradict\w*|impossible|absurd|reject\w*|discard\w*|extraneous|false|untrue|invalid|fails?|nope"
    r"|(?<!nothing )wrong|incorrect\w*|mistakes?|mistaken\w*|errors?|misread|miscalc\w+|miscount\w+|typo|oops"
    r"|whoops|sorry"
    r"|mixed (?:\w+ )?up|backwards|confused|forgot|misappl\w+|retract|strike that"
    r"|correction|scratch that|my bad|a slip|slipped|I meant?|ruled? (?:\w+ )?out|too (?:big|small|large|long|short)"
    r"|(?:not|n't|cannot) (?:quite |be )?(?:right(?![ -](?:angle|tri))|true|correct|possible|valid|the case|work"
    r"|hold|match"
    r"|fit|satisf\w+|make sense|agree|consistent)|(?:can't|cannot) be(?=[.,;:])|should (?:be|have been)|inconsistent)\b"
    r"|(?:^|(?<=[.,;?:–-] )|(?<=[\n;–]))no(?=[.,!:;–]| [–-])|矛盾|舍|不[对合符成正]|不可能|错|有误|更正|纠正"
    r"|应该?[为是]|排除"
)
_DOUBT = re.compile(
    r"(?i)\b(?:wait|actually|hold on|hang on|hmm+|on second thoughts?|re-?(?:check|comput|calculat|do|consider|read"
    r"|examin)\w*"
    r"|double-check|look(?:ing)? again|or rather)\b|等等|等一下|其实|实际上|重新|重算"
)
_CONTRAST = re.compile(r"(?i)\b(?:but|however|in fact|instead)\b|但")
_OBJECTION = re.compile(r"(?i)\b(?:but|however|whereas|yet|not)\b|[≠但而]")
_HALT = re.compile(r"(?i)wait|hold on|hang on|actually|or rather|等")
_FRESH_START = re.compile(
    r"(?i)\bstart (?:over|again|afresh)|from scratch|(?:ignore|disregard) (?:all|the above)|从头|重新开始"
)


class Stance:
    """Says which of a reading's claims the text stands by."""

    def __init__(self, reading: Reading) -> None:
        self._text, self._claims, self._sentences = reading.text.text, reading.claims, reading.sentence_starts
        self._starts = [claim.start for claim in self._claims]
        self._refutations = [match.start() for match in _REFUTATION.finditer(self._text)]
        self._withdrawn = bytearray(len(self._text) + 1)
        self._figure_supposed = bytearray(len(self._text) + 1)
        self._own_scale_from = 0 if reading.has_own_scale else len(self._text)
        self._follow_suppositions()
        self._follow_corrections()

    def asserts(self, claim: Claim) -> bool:
        """Returns whether the solution stands by a claim."""
        start, end = self._sentence(claim.start)
        before, after = self._text[max(start, claim.start - 400) : claim.start], self._text[claim.end : end][:400]
        if self._withdrawn[claim.start] or _HEDGE.search(before) or _DENIAL.search(self._clause_before(claim)):
            return False
        if after.rstrip().endswith("?") or re.match(r"(?i),? ?(?:if|would|when|unless|only if)\b|时", after):
            return False
        if claim.is_calculation:
            return True
        if _CHOICE.search(before[-6:]) or re.match(rf"(?:, [\d.°]+)*,? ?\(?(?:{_CHOICE.pattern[4:]})", after):
            return False
        if claim.holds is False and self._is_one_of_two_roots(claim):
            return False
        if claim.needs_scale and claim.start >= self._own_scale_from:
            return False
        return not self._figure_supposed[claim.start]

    def _is_one_of_two_roots(self, claim: Claim) -> bool:
        """Returns whether a true value of the same letter stands beside a claim, as in "x = 3 and x = -5"."""
        letter = self._text[claim.start : claim.end].partition("=")[0].strip()
        near = self._between(claim.start - 24, claim.end + 7)
        return len(letter) == 1 and any(other.holds and letter in other.subjects for other in near if other.value)

    def _clause_before(self, claim: Claim) -> str:
        return _CLAUSE.split(self._text[max(self._sentence(claim.start)[0], claim.start - 80) : claim.start])[-1]

    def _sentence(self, place: int, back: int = 0) -> tuple[int, int]:
        """Returns the ends of the sentence at a place, together with the `back` sentences before it."""
        index = bisect.bisect_right(self._sentences, place)
        end = self._sentences[index] if index < len(self._sentences) else len(self._text)
        return self._sentences[max(0, index - 1 - back)], end

    def _between(self, start: int, end: int) -> Sequence[Claim]:
        return self._claims[bisect.bisect_left(self._starts, start) : bisect.bisect_left(self._starts, end)]

    def _follow_suppositions(self) -> None:
        """Marks what follows from a supposition that the figure does not bear out."""
        lasting_from = len(self._text)
        for match in _OWN_SCALE.finditer(self._text):
            if not any(claim.holds for claim in self._between(*match.span())):
                self._own_scale_from = min(self._own_scale_from, match.start())
        for match in _SUPPOSITION.finditer(self._text):
            start = match.start()
            end = min(self._sentence(start)[1], start + 400)
            premises = [claim.holds for claim in self._between(start, end) if not claim.is_calculation]
            if (premises and all(premises)) or _OWN_SCALE.search(self._text, start, end):
                continue
            index = bisect.bisect(self._refutations, start)
            is_false, is_lasting = False in premises, match["lasting"] or match["chinese"]
            reach = _REACH if is_false or is_lasting else _REACH // 5
            if index < len(self._refutations) and self._refutations[index] < start + reach:
                _mark(self._withdrawn, start, self._refutations[index])
            elif is_false and (objection := _OBJECTION.search(self._text, start, end + 200)):
                _mark(self._figure_supposed, start, self._sentence(objection.start())[1])
            elif is_lasting and (is_false or _SPECIAL.search(self._text, match.end(), end)):
                lasting_from = min(lasting_from, start)
            elif is_false:
                paragraph = self._text.find("\n\n", start, start + _REACH)
                _mark(self._figure_supposed, start, paragraph if paragraph > 0 else start + _REACH)
        for claim in self._claims:  # "Let ∠A = 60°" picks one of the figures that the givens allow.
            if claim.holds is False and not claim.is_calculation and _LET.search(self._clause_before(claim)):
                if claim.needs_scale:
                    self._own_scale_from = min(self._own_scale_from, claim.start)
                else:
                    lasting_from = min(lasting_from, claim.start)
        _mark(self._figure_supposed, lasting_from, len(self._text))

    def _follow_corrections(self) -> None:
        """Marks what is refuted at once, and all from a claim that is later put right up to the words that do so."""
        for place in self._refutations:
            start = max(self._sentence(place)[0], place - _REACH)
            # A sentence that has made no claim yet speaks of those before it.
            back = 0 if any(claim.holds is False for claim in self._between(start, place)) else 2
            _mark(self._withdrawn, max(self._sentence(place, back)[0], place - _REACH), place)
        if fresh_starts := list(_FRESH_START.finditer(self._text)):
            _mark(self._withdrawn, 0, fresh_starts[-1].start())
        doubts = sorted(self._refutations + [match.start() for match in _DOUBT.finditer(self._text)])
        next_true: dict[object, int] = {}
        for claim in reversed(self._claims):
            if claim.holds:
                next_true |= dict.fromkeys(claim.subjects, claim.start)
            elif claim.holds is False:
                restated = [next_true[subject] for subject in claim.subjects if subject in next_true]
                self._follow_correction(claim, restated, doubts)

    def _follow_correction(self, claim: Claim, restated: Sequence[int], doubts: Sequence[int]) -> None:
        """Marks a false claim that is taken back. `restated` is where the text next says something true of it."""
        if any(place < claim.end + 120 and _CONTRAST.search(self._text, claim.end, place) for place in restated):
            _mark(self._withdrawn, claim.start, claim.end)
        if (index := bisect.bisect(doubts, claim.start)) == len(doubts):
            return
        if any(place > doubts[index] for place in restated):
            _mark(self._withdrawn, claim.start, doubts[index])
        elif _HALT.match(self._text, doubts[index]) and self._sentence(doubts[index], 1)[0] <= claim.start:
            _mark(self._withdrawn, claim.start, claim.end)


def _mark(marks: bytearray, start: int, end: int) -> None:
    end = min(end, len(marks))
    marks[start:end] = b"\1" * (end - start)
