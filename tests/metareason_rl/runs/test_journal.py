import asyncio
from types import SimpleNamespace

import pytest

from metareason_rl import console
from metareason_rl.runs import journal
from rollouts.errors import RunError, UserError
from rollouts.policy import Unavailable
from rollouts.trajectory import Problem

ITEMS = [Problem(f"item {n}", "Square it.", str(n)) for n in range(20)]
SQUARES = [n * n for n in range(20)]


class Squares:
    def __init__(self, fails=lambda n: None):
        self.fails, self.asked, self.running, self.peak = fails, [], 0, 0

    async def __call__(self, problem):
        n = int(problem.answer)
        self.asked.append(n)
        self.running += 1
        self.peak = max(self.peak, self.running)
        await asyncio.sleep(0.002 * (n % 3))
        self.running -= 1
        if error := self.fails(n):
            raise error
        return n * n


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "PAUSES", (0, 0))
    return tmp_path / "new" / "work.journal"


async def run(path, work, **recipe):
    return list(await journal.run_journal(path, {"sizes": [1, 2]} | recipe, ITEMS, work, label="work", concurrency=4))


async def test_work_is_bounded_ordered_shown_and_done_once(path, capsys):
    work = Squares()
    assert await run(path, work) == SQUARES
    assert work.peak == 4
    assert capsys.readouterr() == ("", "work      20/20\n")
    assert await run(path, work) == SQUARES
    assert sorted(work.asked) == list(range(20))


async def test_the_time_left_leaves_out_the_wait_for_the_first_result(path, capsys, monkeypatch):
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=iter([0, *range(600, 800, 10)]).__next__))
    await run(path, Squares())
    assert capsys.readouterr().err.startswith("work      1/20\nwork      2/20  3m00s left\n")


@pytest.mark.parametrize("torn", [1, 9])
async def test_a_torn_last_line_is_done_again(path, torn):
    await run(path, Squares())
    path.write_bytes(path.read_bytes()[:-torn])
    work = Squares()
    assert await run(path, work) == await run(path, work) == SQUARES
    assert len(work.asked) == 1


async def test_other_settings_and_damage_are_refused_and_nothing_is_lost(path):
    await run(path, Squares(), model="a")
    before = path.read_bytes()
    with pytest.raises(UserError, match=r"work\.journal: holds the results of other work: model was .a. and is now .b"):
        await run(path, Squares(), model="b")
    assert path.read_bytes() == before
    path.write_bytes(before.replace(b'"key"', b"key", 1))
    with pytest.raises(UserError, match="line 2"):
        await run(path, Squares(), model="a")


async def test_a_passing_outage_is_ridden_out(path):
    work = Squares(lambda n: len(work.asked) < 12 and Unavailable("busy"))
    assert await run(path, work) == SQUARES


async def test_a_lasting_outage_stops_early_and_binds_no_settings(path):
    work = Squares(lambda n: Unavailable("down"))
    with pytest.raises(RunError, match=r"down.*0 of 20"):
        await run(path, work, model="misspelt")
    assert len(work.asked) <= 3 * 7
    assert await run(path, Squares(), model="right") == SQUARES


async def test_one_item_that_is_always_unavailable_holds_up_no_other(path):
    with pytest.raises(RunError, match=r"item 0: slow.*19 of 20"):
        await run(path, Squares(lambda n: n == 0 and Unavailable("slow")))
    work = Squares()
    assert await run(path, work) == SQUARES
    assert work.asked == [0]


async def test_another_error_stops_all_work_and_keeps_what_is_done(path):
    work = Squares(lambda n: n == 9 and UserError("row 9"))
    with pytest.raises(UserError, match="row 9"):
        await run(path, work)
    asked = len(work.asked)
    await asyncio.sleep(0.02)
    assert len(work.asked) == asked < 20
    work = Squares()
    assert await run(path, work) == SQUARES
    assert 0 not in work.asked


async def test_a_second_writer_is_refused(path):
    first, second = await asyncio.gather(run(path, Squares()), run(path, Squares()), return_exceptions=True)
    assert first == SQUARES
    assert "another command" in str(second)
