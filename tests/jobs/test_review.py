"""`data review`: its page in a real browser, and what later commands do with its file."""

import json
import socket
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect

from metareason_rl.data import contact_sheet, overlay
from metareason_rl.data.problems import load_problems
from metareason_rl.jobs.problems.preparing import prepared
from metareason_rl.jobs.review import open_review
from metareason_rl.jobs.reviewing.app import build
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from metareason_rl.runs import fingerprint
from rollouts.errors import UserError
from tests.jobs.browser import MARKUP, keep
from tests.metareason_rl.geometry.pictures import triangle

pytestmark = pytest.mark.slow

OUT = Path("out.jsonl")
QUESTION = MARKUP.replace("<img", "<video")  # The importer takes an image tag for a picture.
FIGURE = {
    "points": {"A": [50, 50], "B": [350, 50], "C": [150, 250]},
    "shapes": [{"type": "segment", "points": list(ends)} for ends in ("AB", "BC", "AC")],
    "picture": [400, 300],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    triangle().save("p.png")


def write_source(rows):
    rows = [{"id": f"p{n}", "question": "Find AB.", "answer": "1", "image": "p.png"} | r for n, r in enumerate(rows)]
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def reviewed(source="in.jsonl"):
    return open_review(load_config("tiny"), source, OUT)


def change(file, index, action, figure=None):
    file.change(index, file.entry(index)["version"], action, figure)


def rows(path=OUT):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def sides(figure):
    return {"".join(sorted(shape["points"])) for shape in figure["shapes"] if "points" in shape}


@contextmanager
def served(file):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(build(file), log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    settled(page)


def on_screen(page, x, y):
    """Where a place of the figure is, by the box in which the browser shows the picture."""
    box = page.locator("#editor image").bounding_box()
    return box["x"] + box["width"] * x / 400, box["y"] + box["height"] * (1 - y / 300)


@pytest.fixture
def thousands():
    many = [{"figure": FIGURE, "figure_confidence": 0.9} for _ in range(2000)]
    many[7] |= {"figure_confidence": 0.1, "question": QUESTION, "id": MARKUP, "figure_doubts": MARKUP}
    many[3] |= {"figure_confidence": 0.2}
    write_source([*many, {"figure": False}])
    return reviewed()


def test_the_mouse_and_the_keyboard_correct_figures_among_thousands(thousands, page):
    with served(thousands) as url:
        page.goto(url)
        settled(page)
        assert page.locator("#question").text_content() == QUESTION
        assert page.locator("#id").text_content() == page.locator("#note").text_content() == MARKUP
        assert page.locator("#bold").count() == 0
        assert page.evaluate("window.ran") is None

        page.mouse.move(*on_screen(page, 150, 250))
        page.mouse.down()
        page.mouse.move(*on_screen(page, 260, 270), steps=2)
        page.mouse.up()
        settled(page)
        assert rows()[7]["figure"]["points"]["C"] == pytest.approx([260, 270], abs=1)
        expect(page.locator("#warnings")).to_contain_text("segment AC is not on the ink")
        page.get_by_role("button", name="Undo").click()
        settled(page)
        page.mouse.dblclick(*on_screen(page, 200, 52))
        settled(page)
        assert rows()[7]["figure"]["points"] == FIGURE["points"] | {"D": [pytest.approx(200, abs=1), 50]}
        page.locator("#name").fill("<i>")
        page.get_by_role("button", name="Add a segment").click()
        settled(page)
        page.mouse.click(*on_screen(page, 150, 250))
        settled(page)
        page.mouse.click(*on_screen(page, 100, 150))
        page.get_by_role("button", name="Remove").click()
        settled(page)
        keep(page, "review")
        figure = rows()[7]["figure"]
        assert (sides(figure), figure["written"]) == ({"AB", "BC", "<i>C"}, ["<i>"])
        page.mouse.click(*on_screen(page, 350, 50))
        page.get_by_role("button", name="Remove").click()
        page.get_by_role("button", name="Accept").click()
        settled(page)
        assert (sides(rows()[7]["figure"]), rows()[7]["figure_review"]) == ({"<i>A", "<i>C"}, "corrected")

        expect(page.locator("#id")).to_have_text("p3")
        press(page, ".", "n", "B", "Enter")
        expect(page.locator("#status")).to_have_text("Not done: there is already a point B")
        press(page, "n", "R", "Enter", "Shift+ArrowRight", "w", "c", ".", "Enter")
        figure = rows()[3]["figure"]
        assert (figure["points"]["R"], figure["written"], sides(figure)) == ([58, 50], ["R"], {"BR", "BC", "CR"})
        assert figure["shapes"][-1] == {"type": "circle", "center": "R", "radius": 292}
        press(page, "j", "a", "u", "r", "a", "g", *"2001", "Enter")
        press(page, "p", "Enter", "p", "Shift+ArrowUp", "Enter", "s", ",", "Enter")
        saved = rows()
        assert (saved[0]["figure"], saved[1]["figure"], saved[1]["figure_review"]) == (False, FIGURE, "accepted")
        assert saved[-1]["figure"]["points"] == {"C": [200, 150], "D": [200, 158]}
        assert sides(saved[-1]["figure"]) == {"CD"}
        assert sum("figure_review" in row for row in saved) == 5
        expect(page.locator("#progress")).to_have_text("5 of 2001 reviewed")
    press(page, "r")
    expect(page.locator("#status")).to_contain_text("the server does not answer")


def test_only_our_own_page_changes_the_file():
    write_source([{"figure": FIGURE}])
    file = reviewed()
    body, before = json.dumps({"action": "reject", "version": file.entry(0)["version"]}).encode(), OUT.read_bytes()
    with served(file) as url:

        def post(headers):
            request = urllib.request.Request(f"{url}/problems/0", body, {"Content-Type": "application/json"} | headers)
            try:
                return urllib.request.urlopen(request).status
            except urllib.error.HTTPError as error:
                return error.code

        assert post({"Origin": "http://other.test"}) == post({"Host": "other.test"}) == 403
        assert post({"Content-Type": "text/plain"}) == 403
        assert "frame-ancestors 'none'" in urllib.request.urlopen(url).headers["content-security-policy"]
        assert OUT.read_bytes() == before
        assert post({"Origin": url}) == 200
        assert post({"Origin": url}) == 409  # as from a window that has not seen the change


def test_a_change_that_cannot_be_saved_leaves_the_file():
    write_source([{"figure": FIGURE}])
    first, before = reviewed(), OUT.read_bytes()
    for figure in (FIGURE | {"points": {"A": [0, 0]}}, FIGURE | {"picture": None}):
        with pytest.raises(UserError):
            change(first, 0, "correct", figure)
    assert OUT.read_bytes() == before
    change(reviewed(), 0, "reject")
    with pytest.raises(UserError, match="something else has changed"):
        change(first, 0, "accept")
    assert rows()[0]["figure"] is False


def test_no_later_command_undoes_a_decision(metareason):
    write_source([{}, {}, {}, {}])
    file, off_the_ink = reviewed(), FIGURE | {"points": FIGURE["points"] | {"C": [300, 280]}}
    change(file, 0, "reject")
    change(file, 1, "correct", off_the_ink)
    change(file, 2, "reject")
    change(file, 2, "accept")
    decided = [(row["figure"], row.get("figure_review")) for row in rows()]
    assert decided[:3] == [(False, "rejected"), (off_the_ink, "corrected"), (decided[3][0], "accepted")]

    assert reviewed().order[0] == reviewed(str(OUT)).order[0] == 3
    metareason("data", "convert", "in.jsonl", "-o", OUT)
    metareason("data", "convert", OUT, "-o", "copy.jsonl")
    assert "holds decisions" in metareason("data", "import", "in.jsonl", "-o", OUT, status=2)
    write_source([{}])
    for command in ("convert", "review"):
        assert "holds the problem p1" in metareason("data", command, "in.jsonl", "-o", OUT, status=2)
    for path in (OUT, "copy.jsonl"):
        assert [(row["figure"], row.get("figure_review")) for row in rows(path)] == decided

    config = load_config("tiny")
    trained_on = prepared(config, load_task(config), load_problems(str(OUT)))
    assert [problem.extra.get("figure", False) for problem in trained_on] == [figure for figure, _ in decided]
    assert [problem.tools for problem in trained_on] == [False, True, True, True]

    change(reviewed(str(OUT)), 2, "reject")
    metareason("data", "convert", OUT, "-o", "copy.jsonl")
    assert rows("copy.jsonl")[2]["figure"] is False  # The later decision holds.


def test_a_doubtful_figure_comes_first_on_the_sheet_and_changes_no_fingerprint(geometry_sandbox):
    doubtful = triangle()
    doubtful.line(150 + 250j, 190 + 120j)
    doubtful.save("doubtful.png")
    write_source([{}] * 20 + [{"image": "doubtful.png"}])
    config = load_config("tiny")
    problems = prepared(config, load_task(config), load_problems("in.jsonl"))
    chosen = contact_sheet.chosen_problems(problems, 0)
    assert (chosen[0].id, len({problem.id for problem in chosen})) == ("p20", 12)
    assert chosen[0].extra["figure_confidence"] < chosen[1].extra["figure_confidence"] == 1

    card = contact_sheet.problem_card(chosen[0], geometry_sandbox)
    assert "the loose end of a stroke: D" in card.note
    pixels = np.asarray(card.pictures[0].open())
    # The picture is enlarged by half, inside a margin of 24.
    assert tuple(pixels[24 + 375, 24 + 75]) == overlay.PRINTED
    assert tuple(pixels[24 + 270, 24 + 285]) == overlay.WRITTEN

    older = [replace(p, extra={k: v for k, v in p.extra.items() if not k.startswith("figure_")}) for p in problems]
    assert fingerprint.of_problems("data", older) == fingerprint.of_problems("data", problems)
