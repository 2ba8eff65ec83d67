"""The server's page, in a real browser."""

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.jobs.browser import MARKUP, fits_a_dark_phone, keep
from tests.jobs.processes import wait_for
from tests.jobs.served import Script, in_hand, serving
from tests.jobs.served import picture as picture
from tests.jobs.served import settings as settings
from tests.jobs.served import url as url

pytestmark = pytest.mark.slow


@pytest.fixture
def opened(page, url):
    page.route("**/page/examples", lambda route: route.fulfill(json=[]))
    page.goto(url)
    return page


def solve(page, question, ending=".answer, .ending, .error"):
    page.fill("#question", question)
    with page.expect_request("**/page/solution") as sent:
        page.click("#solve")
    expect(page.locator(ending)).to_be_visible()
    return [part["type"] for part in sent.value.post_data_json["messages"][0]["content"]]


def choose(page, file):
    page.set_input_files("#file", file)
    expect(page.locator("#preview")).to_be_visible()


def test_it_shows_what_was_found_and_drawn_and_what_will_be_sent(opened, picture, url):
    page = opened
    page.set_viewport_size({"width": 900, "height": 600})
    expect(page.locator("#model")).to_contain_text("model")
    choose(page, picture)
    assert solve(page, "Find the area of ABC.") == ["text", "image_url"]
    expect(page.locator(".answer")).to_be_in_viewport()
    assert "".join(page.locator(".answer").text_content().split()) == "Answer:12"
    assert "the points A, B, C; 3 lines" in page.inner_text("#work")
    assert MARKUP in page.locator(".text").first.inner_text()
    assert (page.evaluate("window.ran"), page.locator("#work script, #work b").count()) == (None, 0)
    assert (page.locator(".text mfrac").count(), "tool_call" in page.inner_text("#work")) == (1, False)
    page.get_by_text("Show them on the picture").click()
    assert page.evaluate("[...document.querySelectorAll('#work img')].map(one => one.naturalWidth > 0)") == [True] * 3
    keep(page, "served")
    fits_a_dark_phone(page, "served")

    page.set_input_files("#file", picture)
    expect(page.locator("#work")).to_be_empty()
    solve(page, "Find AZ.")
    assert "was not found: Z. Check that the question uses the picture's letters" in page.inner_text("#work")
    page.click("#remove")
    assert solve(page, "Find x.") == ["text"]

    choose(page, picture)
    page.goto(f"{url}/health")
    page.go_back()
    is_shown = page.locator("#preview").is_visible()
    assert ("image_url" in solve(page, "Find the area of ABC.")) == is_shown


def test_a_slow_model_shows_that_it_works_and_can_be_stopped(opened, url):
    solve(opened, "Count for ever.", ending="#writing")
    expect(opened.locator("#status")).to_contain_text("Working")
    opened.click("#stop")
    expect(opened.locator(".ending")).to_contain_text("Stopped")
    wait_for(lambda: in_hand(url) == 0, seconds=60)


def test_a_phones_photo_is_shrunk_in_the_page(opened, picture, tmp_path):
    Image.open(picture).convert("L").resize((8000, 6000)).save(tmp_path / "photo.jpg")
    choose(opened, tmp_path / "photo.jpg")
    opened.wait_for_function("() => preview.naturalWidth == 2048")
    solve(opened, "Find the area of ABC.", ending=".problem img")


def test_a_key_is_asked_for_and_the_examples_are_ones_that_the_model_solves(page, settings, monkeypatch):
    from metareason_rl.geometry.generators import tiny

    monkeypatch.setattr(Script, "turns", [r"<answer>\boxed{no}</answer>"])
    with serving([*settings, "data.generator=tiny", "geometry.print_size=384"], "sesame") as (url, _):
        page.goto(url)
        page.fill("#key", "“sesame”")
        page.keyboard.press("Tab")
        expect(page.locator(".error")).to_contain_text("curly quote")
        page.fill("#key", "sesame")
        page.keyboard.press("Tab")
        examples = page.locator("#examples button")
        expect(examples).to_have_count(3)
        answers = {problem.question: problem.answer for problem in tiny.generate(9, 0, "eval")}
        assert {answers[text] for text in examples.all_inner_texts()} == {"no"} != set(answers.values())
        examples.first.click()
        expect(page.locator(".answer")).to_have_text("Answer: no")
        keep(page, "examples")
