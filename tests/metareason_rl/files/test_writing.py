import errno
import json

import pytest

from metareason_rl.files.writing import replacing, write_file, write_rows
from rollouts.errors import UserError


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, error):
    def rows():
        yield {"a": 2}
        raise error

    write_rows(path := tmp_path / "rows.jsonl", [{"a": 1}])
    with pytest.raises(type(error)):
        write_rows(path, rows())
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("rows.jsonl", '{"a": 1}\n')]


def test_a_folder_takes_the_place_of_a_folder_only_when_it_is_whole(tmp_path):
    write_file(tmp_path / "final" / "old", "1")
    with replacing(tmp_path / "final") as draft:
        write_file(draft / "new", "2")
        assert [file.name for file in (tmp_path / "final").iterdir()] == ["old"]
    assert [str(file.relative_to(tmp_path)) for file in sorted(tmp_path.rglob("*"))] == ["final", "final/new"]
    with pytest.raises(UserError, match="Is a directory"):
        write_file(tmp_path / "final", "3")


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_file(tmp_path / "link", "new")
    assert ((tmp_path / "link").is_symlink(), (tmp_path / "target").read_text()) == (True, "new")


def test_any_text_stays_on_its_own_line(tmp_path):
    rows = [{"text": "a\u2028b\x85∠\n"}, {"text": "half \ud83d"}]
    assert write_rows(tmp_path / "rows", rows) == 2
    assert list(map(json.loads, (tmp_path / "rows").read_text().splitlines())) == rows
