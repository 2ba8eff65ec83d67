"""The least that makes a real run: a very small model, and a few problems."""

import json
from pathlib import Path

from tests.support import scribble

MODEL = Path(__file__).parents[1] / "release" / "0.1" / "files" / "model"
SIZES = ["train={max_steps: 2, batch_size: 1, save_every: 1}", "rollout={group_size: 2, max_tokens: 6}"]


def train(output, *words, model=MODEL):
    """The words of a run whose rewards differ, so that its weights change."""
    Path("noise.py").exists() or Path("noise.py").write_text(
        "def noise(trajectory):\n    return len(trajectory.response)\n"
    )
    data = [] if any(word.startswith("data.") for word in words) else ["data.generated=4", "eval.problems=2"]
    given = [f"model.name={model}", f"output_dir={Path(output).absolute()}", "rewards=[metareason, noise.py:noise]"]
    return ["train", "--config", "tiny", *given, *SIZES, *data, *words]


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def problems(count, first=0, pictures=0, **fields):
    """With `pictures`, that many are shared among the problems."""
    rows = [{"id": f"p{n}", "question": f"Find {n}.", "answer": "12", **fields} for n in range(first, first + count)]
    for number, row in enumerate(rows if pictures else ()):
        Path(f"{row['id']}.png").write_bytes(scribble(number % pictures).png)
        row["image"] = f"{row['id']}.png"
    return rows


def read(path):
    text = Path(path).read_text()
    return list(map(json.loads, text.splitlines())) if str(path).endswith("l") else json.loads(text)


def remote(endpoint, output, name="m"):
    return [f"model.name={name}", f"model.url={endpoint.url}", f"output_dir={Path(output).absolute()}"]


def answering(request):
    return r"<answer>\boxed{12}</answer>"
