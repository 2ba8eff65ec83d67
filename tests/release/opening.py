"""The checks that the stored files of every release must pass."""

from metareason_rl.data.problems import load_problems, write_problems
from metareason_rl.data.traces import TraceFiles
from tests.defaults.small import read


def check_problems_and_traces_open_whole(stored):
    write_problems(load_problems(str(stored / "problems.jsonl")), stored / "again.jsonl")
    assert read(stored / "again.jsonl") == read(stored / "problems.jsonl")

    written = read(stored / "traces.jsonl")
    by_role = [TraceFiles([str(stored / "traces.jsonl")], role) for role in ("reasoner", "converter")]
    opened = [files[index] for files in by_role for index in range(len(files))]
    assert sorted((t.id, len(t.messages)) for t in opened) == sorted((r["id"], len(r["messages"])) for r in written)
