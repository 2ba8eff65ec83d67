"""Adapts the rows of MathVista, MathVerse and OlympiadBench, whose own columns hold a part of the problem.

Each is known by its columns, which are the same in its repository, on Hugging Face and in VLMEvalKit.
"""

import re
from string import ascii_uppercase
from typing import Any

from metareason_rl.data.importers import cells
from metareason_rl.data.importers.row import Row

_ADAPTED = "adapted_from"
"""The field that keeps an imported row from being changed a second time."""


def adapt(row: Row) -> Row:
    """Returns a benchmark's row with our fields filled in. Any other row passes through."""
    fields = row.fields
    if _ADAPTED in fields or not isinstance(fields.get("question"), str):
        return row
    typed = fields.get("question_type") in ("multi_choice", "free_form") and "answer_type" in fields
    if typed and fields.keys() & {"pid", "answer_option"}:
        _mathvista(fields)
        fields[_ADAPTED] = "MathVista"
    elif {"sample_index", "problem_version"} <= fields.keys():
        fields.setdefault("id", fields["sample_index"])
    elif {"final_answer", "subfield", "is_multiple_answer"} <= fields.keys():
        _olympiadbench(fields)
        fields[_ADAPTED] = "OlympiadBench"
    return row


def _mathvista(fields: dict[str, Any]) -> None:
    if (unit := _filled(fields.get("unit"))) and "(Unit: " not in fields["question"]:
        fields["question"] += f" (Unit: {unit})"
    # The answer is always a choice's text, even where that text is a letter.
    choices, answer = cells.listed(fields.get("choices")), fields.get("answer")
    if isinstance(choices, list) and answer in choices[:26] and answer in list(ascii_uppercase):
        fields["answer"] = ascii_uppercase[choices.index(answer)]
    if task := fields.get("task") or cells.mapping(fields.get("metadata")).get("task"):
        _set_category(fields, task)


def _olympiadbench(fields: dict[str, Any]) -> None:
    if context := _filled(fields.pop("context", None)):
        fields["question"] = f"{context}\n\n{fields['question']}"
    is_proof = fields.get("question_type") == "Theorem proof" or str(fields.get("source")).startswith("TP_")
    if is_proof and not _filled(fields["final_answer"]):
        fields["final_answer"] = None
    answers = cells.listed(fields["final_answer"])
    if str(fields["is_multiple_answer"]).lower() == "true" and isinstance(answers, list):
        # Its commas separate answers, even between two digits or two formulas.
        fields["final_answer"] = [re.sub(r"\$\s*,\s*\$|(?<=\d),(?=\d)", ", ", str(answer)) for answer in answers]
    _set_category(fields, fields["subfield"])


def _set_category(fields: dict[str, Any], category: Any) -> None:
    if "category" in fields:
        fields["original_category"] = fields["category"]
    fields["category"] = category


def _filled(value: Any) -> Any:
    """Returns a value, or None if it stands for an empty cell."""
    return None if not value or cells.NO_VALUE.fullmatch(str(value).strip()) else value
