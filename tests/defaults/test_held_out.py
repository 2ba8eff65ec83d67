"""Held-out is judged by content."""

import io
import random
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

from metareason_rl.data.picture_copies import is_copy, pairs_of_copies, thumbnail
from metareason_rl.jobs.problems import selection, sft_record
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from metareason_rl.runs.directory import RunDirectory
from rollouts.trajectory import Problem
from tests.defaults.small import MODEL, answering, read, remote, train, write
from tests.mock_endpoint import MockEndpoint


def diagram(seed, label="12"):
    rng, image = random.Random(seed), Image.new("RGB", (400, 300), "white")
    corners = [(rng.randint(20, 120), 260), (rng.randint(280, 380), rng.randint(180, 260)), (rng.randint(20, 380), 30)]
    ImageDraw.Draw(image).polygon(corners, outline="black", width=2)
    ImageDraw.Draw(image).text((190, 270), label, "black", ImageFont.load_default(22))
    return image


def as_jpeg(image, quality=60):
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


COPIES = {
    "jpeg": as_jpeg,
    "half": lambda image: image.resize((image.width // 2, image.height // 2), Image.Resampling.LANCZOS),
    "larger": lambda image: image.resize((round(image.width * 1.7), round(image.height * 1.7))),
    "smaller jpeg": lambda image: as_jpeg(image.resize((round(image.width * 0.7), round(image.height * 0.7))), 80),
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_is_found_and_another_number_makes_another_picture(kind):
    pictures = [diagram(seed) for seed in range(6)] + [diagram(0, label) for label in ("17", "72", "120")]
    pictures += map(COPIES[kind], pictures[:6])
    found = pairs_of_copies(list(map(thumbnail, pictures)), pictures.__getitem__)
    assert sorted(found) == [(9 + place, place) for place in range(6)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", COPIES)
def test_copies_of_real_diagrams_are_found(shared_data, kind):
    from metareason_rl.data.pictures import as_seen

    paths = sorted(shared_data.glob("geometry3k/val/*/img_diagram.png"))[:60]
    pictures = [as_seen(Image.open(path), 2000) for path in paths]
    assert sum(is_copy(picture, COPIES[kind](picture)) for picture in pictures) >= 59
    for first, second in pairs_of_copies(list(map(thumbnail, pictures)), pictures.__getitem__):
        assert pictures[first].tobytes() == pictures[second].tobytes()


def rows_with(pictures, prefix):
    for number, picture in enumerate(pictures):
        picture.save(f"{prefix}{number}.png")
    return [
        {"id": f"{prefix}{n}", "question": f"Find {prefix}{n}.", "answer": "12", "image": f"{prefix}{n}.png"}
        for n in range(len(pictures))
    ]


def split_of(*words):
    config = load_config("tiny", words)
    return selection.split(config, load_task(config))


def test_problems_that_share_a_picture_are_held_out_together(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours = rows_with([diagram(seed) for seed in range(5)], "t")
    theirs = rows_with([diagram(0), COPIES["half"](diagram(1)), as_jpeg(diagram(2)), diagram(9)], "e")
    words = [f"data.train={write('train.jsonl', ours)}", f"data.eval={write('eval.jsonl', theirs)}"]
    parts = split_of(*words)
    assert ([problem.id for problem in parts.training], parts.shared_pictures) == (["t3", "t4"], 3)
    assert len(split_of(*words, "data.hold_out_by=exact").training) == 5
    held_out = {
        one.id for one in split_of(f"data.train={write('all.jsonl', ours + theirs)}", "data.hold_out=0.6").evaluation
    }
    assert all((f"t{number}" in held_out) == (f"e{number}" in held_out) for number in range(3))


@pytest.mark.slow
def test_what_sft_saw_is_not_scored_as_held_out(metareason):
    sft = ["sft", "--config", "tiny", f"model.name={MODEL}", "sft={max_steps: 1, batch_size: 1}"]
    metareason("data", "generate", "--config", "tiny", "-n", "10", "-o", "p.jsonl")
    metareason(*sft, "sft.data=p.jsonl", f"output_dir={Path('sft').absolute()}")
    metareason(*train("mixed", "data.train=[p.jsonl]", "train.max_steps=1", model="sft/final"))
    [held_out] = read("mixed/held-out.jsonl")
    assert held_out["id"].removeprefix("p/") not in {row["id"] for row in read("sft/seen.jsonl")}
    assert read("mixed/summary.json")["trained_on"] == 0

    # The same problems under other ids, through a model that only descends from the SFT's.
    renamed = write("q.jsonl", [row | {"id": f"other-{n}"} for n, row in enumerate(read("p.jsonl"))])
    other_problems = ["data.generated=4", "seed=1"]
    metareason(*train("again", *other_problems, f"data.eval={renamed}", "train.max_steps=1", model="mixed/final"))
    assert "9 of the 10 held-out problems are not scored" in metareason.log
    assert [row["question"] for row in read("again/evaluations/step-000001.jsonl")] == [held_out["question"]]
    with MockEndpoint(answering) as endpoint:
        metareason("eval", renamed, *remote(endpoint, "scored", "sft/final"))
    assert read("scored/summary.json")["trained_on"] == 9


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["row-", ""])
def test_the_same_row_of_another_file_was_not_seen_in_sft(tmp_path, prefix):
    sft = RunDirectory(tmp_path / "sft")
    sft.final.mkdir(parents=True)
    sft.describe("sft", load_config("tiny"), {}, "", {})
    seen = [{"id": f"{prefix}{n}", "text": "Find x.", "picture": sft_record._encoded(diagram(n))} for n in (1, 2)]
    write(sft.seen, seen)
    problems = []
    for number, picture in ((1, diagram(1)), (2, diagram(3))):
        picture.save(path := tmp_path / f"{number}.png")
        problems.append(Problem(f"{prefix}{number}", "Find x.", "12", str(path)))

    config = load_config("tiny", [f"model.name={sft.final}", "geometry.digitise=false"])
    assert sft_record.seen_by(config, load_task(config), problems) == {f"{prefix}1"}
