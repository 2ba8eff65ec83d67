import json
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metareason_rl.files import reading
from rollouts.errors import UserError

ROWS = [{"question": "∠A = 30°，求 x", "answer": "2√3"}, {"question": "a\u2028b", "answer": None}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.fixture
def save(tmp_path):
    def save(data):
        (tmp_path / "file").write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(save, encoding, end):
    assert list(reading.read_json_lines(save(LINES.replace("\n", end).encode(encoding)))) == list(enumerate(ROWS, 1))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Vypočítejte x", "cp1250"),
        ("A = 30°, l’aire du carré", "cp1252"),
        ("x" * 300_000 + " carré\n", "cp1252"),
        ("如图，在△ABC中，求∠A", "gbk"),
        ("Найдите угол", "cp1251"),
        ("三角形の角を求めよ", "shift_jis"),
        ("求三角形的面積與周長", "big5"),
    ],
    ids=range(7),
)
def test_another_encoding_is_never_guessed_and_is_read_once_it_is_named(save, text, encoding):
    with pytest.raises(UserError, match="save it as UTF-8"):
        reading.read_text(save(text.encode(encoding)))
    assert reading.read_text(save(text.encode(encoding)), encoding) == text
    for unicode in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        assert reading.read_text(save(text.encode(unicode)), encoding) == text


@pytest.mark.parametrize("data", ["30°\n".encode() + "40° x\n".encode("cp1252"), "30°".encode()[:-1]])
def test_damaged_unicode_is_refused(save, data):
    with pytest.raises(UserError, match="save it as UTF-8"):
        reading.read_text(save(data))


def test_an_unknown_encoding_is_named(save):
    with pytest.raises(UserError, match="there is no encoding 'base64'"):
        reading.read_text(save("x"), "base64")


def test_blank_lines_and_joined_files_keep_line_numbers(save):
    assert list(reading.read_json_lines(save('\ufeff{"a": 1}\n\n\ufeff{"a": 2}'))) == [(1, {"a": 1}), (3, {"a": 2})]


@pytest.mark.parametrize("read", [reading.read_json_lines, reading.read_json_items])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"a": 1, "a": 2}', "'a' appears twice"),
        ('{"a": ' + "[" * 100 + "]" * 100 + "}", "nested"),
        ('{"a": ' + "[" * 100_000, "nested"),
        ('{"a": ' + "9" * 5000 + "}", "too many digits"),
        ('{"a": "\\sqrt3"}', "backslash"),
        ('{"a": "\\ud800"}', "half a character"),
        ('{"a": "cut', "not valid JSON"),
    ],
    ids=range(7),
)
def test_a_bad_row_is_named(save, read, row, message):
    with pytest.raises(UserError, match=f"file, line 2.*{message}"):
        list(read(save("{}\n" + row)))


def test_limits(save, monkeypatch):
    monkeypatch.setattr(reading, "MAX_ROW", 100)
    monkeypatch.setattr(reading, "MAX_DOCUMENT", 100)
    path = save(json.dumps([{"a": "x" * 500_000}]))
    for read in (reading.read_json_lines, reading.read_json_items, reading.read_text):
        with pytest.raises(UserError, match="limit of 100"):
            list(read(path))


@pytest.mark.parametrize("text", ['[{"a": 1}', '[{"a": 1},', '[{"a": 1} {"a": 2}]', "[", "[,]"])
def test_a_broken_list_is_not_read_in_part(save, text):
    with pytest.raises(UserError, match="not valid JSON"):
        list(reading.read_json_items(save(text)))


TEXT = st.text('a"\\\n é😀]', max_size=6)
VALUES = st.recursive(st.none() | st.booleans() | st.floats(allow_nan=False) | TEXT, st.lists, max_leaves=5)


@given(st.lists(st.dictionaries(TEXT, VALUES, max_size=3), max_size=4), st.integers(1, 9), st.sampled_from([None, 1]))
def test_streaming_agrees_with_json_wherever_a_chunk_ends(tmp_path_factory, rows, chunk, indent):
    path = tmp_path_factory.getbasetemp() / "stream.json"
    path.write_text(json.dumps(rows, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "_CHUNK", chunk)
        assert [row for _, row in reading.read_json_items(path)] == rows


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[LINES.encode("utf-16")], daemon=True).start()
    assert [row for _, row in reading.read_json_lines(pipe)] == ROWS


def test_what_is_not_a_json_file(save, tmp_path):
    for path, message in ((tmp_path / "gone", "no such file"), (tmp_path, "is a directory"), (save(""), "empty")):
        with pytest.raises(UserError, match=message):
            reading.read_json(path)
    with pytest.raises(UserError, match="line 1: expected one JSON object"):
        list(reading.read_json_lines(save("[1]")))
