"""Migrates a journal, by writing its file again in the current version."""

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.keys import flatten
from metareason_rl.files.writing import replacing
from metareason_rl.runs import fingerprint
from metareason_rl.runs.fingerprint import UNKNOWN, Fingerprint
from metareason_rl.runs.migrations.run_directories import current_entries
from metareason_rl.runs.migrations.trajectories import trajectory_row, typed_fields
from rollouts.trajectory import ROW_FIELDS, Problem

_OLD_HEADINGS = (b'{"journal": 1,', b'{"journal": 2,')


def journal(path: Path, problems: Sequence[Problem], now: Fingerprint) -> None:
    """Rewrites an old journal. `problems` are those that are now to be worked on, and `now` is their fingerprint."""
    if not path.is_file():
        return
    with path.open("rb") as old:
        if not old.readline().startswith(_OLD_HEADINGS):
            return
        old.seek(0)
        with replacing(path) as draft, draft.open("wb") as new:
            for line in old:
                try:
                    row = _row(json.loads(line), problems, now)
                except (ValueError, LookupError, TypeError):
                    new.write(line)  # Its reader will cut it away, or name it.
                    continue
                if row:
                    new.write(json.dumps(row).encode() + b"\n")


def prepared_journal(path: Path, work: Fingerprint) -> None:
    """Copies to `path` the journal that release 0.2 kept of the same preparation, whose name is of fewer settings."""
    known = {key: value for key, value in work.items() if key not in ("geometry.redraw", "geometry.print_size")}
    old = path.with_stem(fingerprint.digest([json.dumps(known, sort_keys=True)])[1:])
    if old.is_file() and not path.exists():
        with replacing(path) as draft:
            shutil.copyfile(old, draft)


def _row(row: dict[str, Any], problems: Sequence[Problem], now: Fingerprint) -> dict[str, Any] | None:
    if "journal" in row:
        work = _work_of_version_1(row["recipe"], problems) if row["journal"] == 1 else row["work"]
        # These versions left out whatever they did not know.
        return {"journal": 3, "work": {key: current_entries(work).get(key, UNKNOWN) for key in now}}
    return journal_result(row)


def journal_result(row: dict[str, Any]) -> dict[str, Any] | None:
    """Returns an old journal's line of one result as it is written now, or None if it would not be."""
    result = row["result"]
    if "failed" in result and result.get("trajectories") == []:  # Version 1 also recorded the problems that failed.
        return None
    if "trajectories" in result:
        result["trajectories"] = list(map(trajectory_row, result["trajectories"]))
    elif "solver_path" in result:  # a prepared problem's `extra`
        result = {"extra": result, **typed_fields(result)}
    elif "repaired" in result:  # a try of the converter, whose figure version 1 never laid on the ink
        result.setdefault("on_ink", False)
    return {"key": row["key"].replace("#without-tools", " without tools"), "result": result}


def _work_of_version_1(recipe: Mapping[str, Any], problems: Sequence[Problem]) -> Fingerprint:
    total = hashlib.blake2b(digest_size=16)
    for problem in problems:
        extra = {
            key: value for key, value in problem.extra.items() if key != "to_scale" or "turns" not in problem.extra
        }
        fields = {name: getattr(problem, name) for name in ROW_FIELDS} | {"image": None, "extra": extra}
        total.update(json.dumps(fields, default=str).encode())
        total.update(Path(problem.image).read_bytes() if problem.image else b"")
    work = {key: value for key, value in flatten(recipe) if not key.endswith(("prompt", "show_original"))}
    for key in [key for key, name in work.items() if key.endswith(".model") and name]:
        work |= fingerprint.of_model(key, work[key])
    return work | ({} if total.hexdigest() == recipe["problems"] else {"data": "#other"})
