from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metareason_rl.runs.pages.episode import writing
from metareason_rl.runs.pages.prose import answer, paragraphs
from rollouts.trajectory import FalseClaim


def parsed(page):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed(page)
    return tags, "".join(texts)


@pytest.mark.parametrize(
    "text",
    [
        r"So $\frac{1}{2}$.",
        r"So \(\frac{1}{2}\).",
        "So\n\\[\n\\frac{1}{2}\n\\]",
        r"$$x = \frac12$$",
        r"It is \frac{\sqrt{3}}{2}, or \boxed{2}",
        r"- **Step 1:** $a_1 * b_2 = \dfrac{1}{2}$",
        "$$\\begin{aligned} a &= \\frac{1}{2} \\\\\n &= b \\end{aligned}$$",
        r"所以$\angle A=\frac{1}{2}\times 60^\circ$。",
    ],
)
def test_mathematics_is_drawn_however_it_is_delimited(text):
    tags, shown = parsed(paragraphs(text))
    assert "mfrac" in dict(tags)
    assert not set(shown) & set("\\$&") and "**" not in shown  # noqa: PT018


@pytest.mark.parametrize(
    "text", ["2*3*4 = 24", "x**2 + y**2", "a_1 and b_1", "It costs $5 or $10.", "a<b and c>d &amp;", "[a](b) ![c](d)"]
)
def test_what_only_looks_like_markup_is_kept(text):
    assert parsed(paragraphs(text)) == ([("p", {})], f"{text}\n")


PIECES = [
    "$",
    "$$",
    r"\(",
    r"\)",
    "{",
    "}",
    "`",
    "```",
    "**",
    "\n",
    "|",
    '"',
    "<b>",
    "<img src=x>",
    "&#x3c;b&#x3e;",
    "x",
]
PIECES += [
    r"\text{",
    r"\href{javascript:x}{",
    r"\style{color:red}{",
    r"\class{a}{",
    r"\color{",
    r"\def\a{\a\a}\a",
    "\ue002",
]
PIECES += ["<think>", "</think>", "<tool_call>", "[a](b)", r"\unicode{x3c}", r"\hspace{9999em}", "0"]
ATTRIBUTES = {"class", "open", "display", "mathvariant", "stretchy", "fence", "form", "width", "notation"}


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_text_becomes_a_link_a_picture_or_a_style(text):
    for tag, attributes in parsed(writing(text) + writing(f"${text}$") + answer([text]))[0]:
        assert tag.startswith("m") or tag in ("section", "details", "summary", "p", "br", "strong", "code", "pre", "hr")
        assert attributes.keys() <= ATTRIBUTES
        assert attributes.get("class") in (None, "text")


def test_a_tag_inside_a_formula_stays_text():
    tags, shown = parsed(paragraphs(r"$\text{<img src=x>} \href{javascript:x}{y}$"))
    assert ("img" not in dict(tags), "href" not in str(tags), "<img" in shown) == (True, True, True)


def test_a_false_claim_is_marked_with_the_formula_that_holds_it():
    text = r"<think>First $1 + 1 = 2$. Then $2 + 2 = 7$ and so on.</think>Done."
    start = text.index("2 + 2")
    page = writing(text, [FalseClaim("2 + 2 = 7", "arithmetic", 0, start, start + 9)])
    assert parsed(page.partition("<mark>")[2].partition("</mark>")[0])[1] == "2+2=7"
    assert "<details open>" in page
