"""`solution.html` and `report.html`, in a real browser."""

import pytest
from playwright.sync_api import expect

from metareason_rl import Call, Message, Problem, Solution, StopReason, Trajectory
from metareason_rl.geometry.tool_calls import format_call
from metareason_rl.runs.eval_set import EvalSet
from metareason_rl.runs.pages import report
from rollouts.trajectory import FalseClaim, Group, Score, Turn
from tests.jobs.browser import MARKUP, fits_a_dark_phone, keep
from tests.support import scribble

pytestmark = pytest.mark.slow

DRAWING = format_call("draw_segment", {"start": "H", "end": "J"})
DREW = Call("draw_segment", {"start": "H", "end": "J"}, True, "Drew segment HJ.")
FIRST = rf"<think>Perhaps $\angle A = 30^\circ$.</think>**Step 1.** Join $HJ$.{DRAWING}"
LAST = r"""So $AB^2 = 3^2 + 4^2 = 25$, and $2 + 2 = 7$. Then
$$\begin{aligned} S &= \frac{1}{2} \cdot AB \cdot CH \\ &= \frac{\sqrt{3}}{2} \end{aligned}$$
<answer>\boxed{\frac{\sqrt{3}}{2}}</answer>"""
PICTURES = scribble(0), scribble(1)


def episode(number=0, right=True, drew=True):
    problem = Problem(
        f"p{number}",
        rf"Find the area of $\triangle ABC$ ({number}).",
        r"\sqrt{3}",
        level=f"L{number % 4 + 1}",
        category=("circles", "triangles")[number % 2],
    )
    turns = (Turn(FIRST, (DREW,), (Message("tool", (DREW.message, PICTURES[1])),)),) if drew else ()
    start = LAST.index("2 + 2")
    claims = () if right else (FalseClaim("2 + 2 = 7", "arithmetic", len(turns), start, start + 9),)
    metrics = {"accuracy": float(right), "sound_accuracy": float(right), "claims_checked": 2}
    score = Score(float(right), metrics=metrics, false_claims=claims, fault=None if right else "arithmetic")
    prompt = (Message("user", (PICTURES[0], problem.question)),)
    return Trajectory(problem, prompt, (*turns, Turn(LAST)), StopReason.ANSWERED, (r"\frac{\sqrt{3}}{2}",), score=score)


def solution_of(trajectory):
    return Solution(trajectory.answer, "given_figure", "", trajectory).html()


def report_of(trajectories, model="my-run/final"):
    groups = [Group(one.problem, (one,)) for one in trajectories]
    return report.report({"Model": model}, EvalSet([group.problem for group in groups]).measure(groups), groups)


def show(page, folder, html):
    (folder / "page.html").write_text(html, encoding="utf-8")
    page.goto((folder / "page.html").as_uri())


def test_a_solution_has_mathematics_folded_thoughts_and_calls_in_words(page, tmp_path):
    show(page, tmp_path, solution_of(episode()))
    shown = page.inner_text("body")
    assert not [raw for raw in ("\\", "$", "**", "<think>", "tool_call", "answer>", "Perhaps") if raw in shown]
    assert page.locator(".drawn").inner_text() == "Drew segment HJ."
    above, below = (part.bounding_box()["y"] for part in page.locator(".answer mfrac > *").all())
    assert above < below
    page.click("summary")
    assert "Perhaps" in page.inner_text("body")
    keep(page, "solution")
    fits_a_dark_phone(page, "solution")

    cut = Trajectory(episode().problem, (), (Turn(DRAWING, (DREW,)),), StopReason.TURN_LIMIT)
    show(page, tmp_path, solution_of(cut))
    shown = page.inner_text("body")
    assert "asked to draw segment (start H, end J), and the episode ended before it saw the result" in shown
    assert "used all its turns" in shown
    assert not [untrue for untrue in ("Drew", "Answer", "turn_limit") if untrue in shown]


def test_markup_from_a_user_or_a_model_stays_text(page, tmp_path):
    problem = Problem(MARKUP, MARKUP, MARKUP, category=MARKUP, tools=False, path="text_only", path_reason=MARKUP)
    turn = Turn(MARKUP, (Call(MARKUP, {MARKUP: MARKUP}, False, MARKUP),), (Message("tool", (MARKUP, scribble(1))),))
    turns, prompt = (turn, Turn(f"{MARKUP} $\\text{{{MARKUP}}}$")), (Message("user", (scribble(0), MARKUP)),)
    hostile = Trajectory(
        problem, prompt, turns, StopReason.ANSWERED, (MARKUP,), score=Score(0, metrics={"accuracy": 0})
    )
    for html in (solution_of(hostile), report_of([hostile], MARKUP)):
        show(page, tmp_path, html)
        expect(page.locator(".problem p")).to_have_text(MARKUP)
        assert (page.evaluate("window.ran"), page.locator("b, section script").count()) == (None, 0)
        page.wait_for_function("() => [...document.images].map(image => image.naturalWidth).join() == '96,96'")


def test_a_report_leads_from_any_figure_to_its_episodes(page, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "EMBEDDED_BYTES", len(PICTURES[0].png))
    (tmp_path / "pictures").mkdir()
    (tmp_path / f"pictures/{PICTURES[1].digest}.png").write_bytes(PICTURES[1].png)
    episodes = [episode(number, right=number % 3 == 0, drew=number % 5 > 0) for number in range(300)]
    show(page, tmp_path, report_of(episodes))
    assert page.locator(".episode").count() == 50
    assert "_" not in page.inner_text(".tables")

    page.locator("tr", has_text="circles").get_by_role("link").nth(1).click()
    wrong_circles = [number for number in range(0, 300, 2) if number % 3]
    expect(page.locator("#count")).to_have_text(f"{len(wrong_circles)} of 300 episodes match.")
    page.click("#more")
    assert page.locator(".episode strong").all_inner_texts() == [f"p{number} #1" for number in wrong_circles]
    for name, value in (("level", "L3"), ("drew", "yes"), ("cause", "false arithmetic")):
        page.select_option(f"[name={name}]", value)
        expect(page.locator(f"[name={name}]")).to_have_value(value)
    expect(page.locator(".episode")).to_have_count(sum(n % 4 == 2 and n % 5 > 0 for n in wrong_circles))

    page.locator(".episode > summary").first.click()
    assert "".join(page.locator("mark").text_content().split()) == "2+2=7"
    page.wait_for_function("() => [...document.images].map(image => image.naturalWidth).join() == '96,96'")
    page.get_by_text("Link to this episode").click()
    page.reload()
    expect(page.locator(".episode .problem")).to_contain_text("(2)")
    keep(page, "report")
    fits_a_dark_phone(page, "report")
