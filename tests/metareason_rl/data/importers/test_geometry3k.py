import json

import pytest
from PIL import Image

from metareason_rl.data.problems import load_problems
from rollouts.errors import UserError


def test_folders(tmp_path):
    data = {"problem_text": "Find x.", "choices": ["3", "4"], "answer": "B", "unit": "cm"}
    for name in ("train/10", "train/9", "val/11"):
        (folder := tmp_path / name).mkdir(parents=True)
        (folder / "data.json").write_text(json.dumps(data))
        Image.new("L", (8, 8)).save(folder / "img_diagram.png")
    first, second = load_problems(str(tmp_path / "train"))
    assert (first.id, first.answer, first.choices, first.extra) == ("9", "B", ("3", "4"), {"unit": "cm"})
    assert load_problems(str(tmp_path / "train/10")) == load_problems(f"{tmp_path}@train")[1:] == [second]
    with pytest.raises(UserError, match="holds the splits train, val"):
        load_problems(str(tmp_path))
    (tmp_path / "train/9/data.json").unlink()
    with pytest.raises(UserError, match=r"9/data\.json: no such file"):
        load_problems(str(tmp_path / "train"))


@pytest.mark.slow
def test_a_public_split(shared_data):
    assert len(load_problems(str(shared_data / "geometry3k" / "val"))) == 300
