"""Defines regular expressions for the kinds of words that stand beside an answer, in English and in Chinese."""

from rewards.answers.units import UNIT


def _any(english: str, chinese: str) -> str:
    """Returns a regular expression for any of the words, which are given between spaces.

    An underscore is a space inside a phrase.
    """
    return rf"(?i:(?<![a-z])(?:{'|'.join(english.split())})(?![a-z])|{'|'.join(chinese.split())})".replace("_", r"\s+")


THEN = _any("so thus hence therefore then finally", "所以 因此 故 则")
LEADS = _any(
    """(?:equal|equivalent|simplifies|reduces|evaluates|comes|out|rounds|rounded|corresponds|leads|leading)_to
    is are be was were means it's equals? measures? gets? got gives? giving yields? finds? obtains? have has having
    us as becomes? result solution option choice choose select about approx approximately roughly exactly just simply
    indeed still also both either namely ie an? the that exists? covers? needs? makes? forms? with at for conclude
    leaves? takes? (?:circumference|answer)s?(?:_of)?
    (?:length|area|perimeter|radius|diameter|height|width|angle|measure|value|total|distance|volume|ratio)s?(?:_of)?""",
    "为 是 得到? 等于 选择?项? 答案? 即 约 有 长",
)
"""They lead up to a value, and leave it as it is."""
GOES_ON = _any(
    """long wide high tall deep away apart each exactly respectively which when if for with at(?!_least|_most) on angle
    of(?=_the) in(?=_[a-z]) is(?=_(?:the|correct|right|my|our)) are(?=_the) final answer done total approximately""",
    "即可 时 正确",
)
"""They follow a value, and leave it as it is."""
FILLER = _any(
    """the final correct answer is it this that which ie namely about approx approximately roughly equivalently option
    choice either maybe perhaps possibly also else otherwise alternatively could might may can be exactly equals""",
    "即 约 为 是 选 答案 也 可能",
)
"""They do no more than offer the value that follows."""
REASON = _any(
    r"""since because as(?!_opposed|_well|_against) by(?!\s*\d|_(?:two|three|four|half)) using from due given where see
    whether no_matter regardless check after rounded correct_to to(?=_the|_\w+_(?:dec|sig|dp|sf))""",
    "因为 由 根据 理由 精确 保留",
)
DENIAL = _any("not(?!_drawn|_to_scale) no(?!_matter|_other) never neither nor cannot [a-z]+n't except", "不 非 没")
RETRACTION = _any(
    "wrong wrongly incorrect mistake ignore scratch wait oops unsure guess doubt correction sorry", "错 不对"
)
OPERATION = _any("half twice doubled? tripled? times third quarter root complement supplement negative", "一半 倍")
HEDGE = _any(
    "maybe perhaps possibly probably might could otherwise alternatively unless suppose", "可能 也许 或许 否则"
)
TURN = _any(
    "but however though although actually instead rather also another (?<!no\\s)other should", "但 其实 应该? 另"
)

NUMBER = r"[\dπ√]|\\(?:sqrt|pi|[dt]?frac)"
MEASURE = (
    rf"\^\s*\{{?\s*\\circ\s*\}}?|°|(?:(?:square|sq|cubic|cu)\s+|[平立]方)?(?:{UNIT})(?![A-Za-z])(?<!in(?=\s+[a-z]))"
    r"(?:\s*\^\s*(?:[23]|\{\s*[23]\s*\})|[²³]|\s+(?:squared|cubed))?"
)
"""A degree sign, or a unit with its power."""
