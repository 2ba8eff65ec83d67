"""Reads rows that hold a chat: verl's and EasyR1's prompts, and the conversations of LLaMA-Factory and ms-swift.

Their instructions on the answer's format are taken out, since they would fight ours.
"""

import re
from typing import Any

from metareason_rl.data.importers.columns import has_column
from metareason_rl.data.importers.row import Row
from rewards.answers.extraction import extract
from rewards.answers.surroundings import QUOTES
from rollouts.errors import UserError
from rollouts.messages import spoken

_OPENING = re.compile(r"(?<=[\s.?。？$])(You|The (reasoning|final)|Let's|Please|Reason|Think|Format|Put|Output|Give)\b")
_INSTRUCTION = re.compile(
    r"</?(think|answer|tool_call)>|\\boxed\s*\{\s*\}|\"####\"|\bstep[ -]by[ -]step\b|\bThink first\b"
    r"|\bFIRST think about the reasoning process\b"
)


def unpack(row: Row) -> Row:
    """Adds the question and the answer to a row that holds a chat. Any other row passes through."""
    fields = row.fields
    if isinstance(fields.get("problem"), str) and "<image>" in fields["problem"]:
        fields["problem"] = _without_instructions(fields["problem"])
    if "question" in fields or not (chat := _chat(fields)):
        return row
    turns = [turn for turn in chat if _role(turn) != "system"]
    if [_role(turn) for turn in turns] not in (["user"], ["user", "assistant"]):
        raise UserError("a chat must have one user message, and at most one reply to it")
    if len(chat) > len(turns):
        fields["system_prompt"] = "\n".join(_content(turn, row) for turn in chat if turn not in turns)
        row.notes.append("the system message is kept as system_prompt, but the policy does not see it")
    # extra_info.question is not used: it often lacks the choices that the prompt gives.
    fields["question"] = _without_instructions(_content(turns[0], row))
    if isinstance(reward := fields.get("reward_model"), dict) and reward.get("ground_truth") is not None:
        if "answer" in fields:
            fields["original_answer"] = fields["answer"]
        fields["answer"] = reward["ground_truth"]
    reply = _content(turns[1], row) if turns[1:] else None
    if not has_column(fields, "answer"):
        worked = fields.pop("solution") if isinstance(fields.get("solution"), str) else reply
        if worked is not None:
            fields |= read_reply(worked)
    elif reply:
        fields.setdefault("solution", reply)
    return row


def _chat(fields: dict[str, Any]) -> list[Any] | None:
    for key in ("prompt", "messages", "conversations"):
        if isinstance(fields.get(key), list):
            return fields.pop(key)
    if isinstance(fields.get("instruction"), str) and "output" in fields:
        asked = f"{fields.pop('instruction')}\n{fields.pop('input', None) or ''}"
        return [{"role": "user", "content": asked}, {"role": "assistant", "content": str(fields.pop("output"))}]
    return None


def _role(turn: Any) -> str | None:
    role = turn.get("role") or turn.get("from") if isinstance(turn, dict) else None
    return {"human": "user", "gpt": "assistant"}.get(str(role), role)


def read_reply(reply: str) -> dict[str, Any]:
    """Returns the `answer` of a reply that is the answer alone, or a `solution` that ends by giving it."""
    said = spoken(reply).strip()
    stated = re.search(r"(?i)(?:answer is|answer:|答案[是为:：]|故选)[:：]?\s*(.{1,60}?)[.。]?$", said)
    alone = len(re.findall(r"[a-z]{2,}|[\u4e00-\u9fff]{2}", re.sub(r"\\[a-z]+", "", said))) < 3 and "\n" not in said
    boxes = extract(said, with_name=False) or ((stated[1],) if stated else (said,) if alone else ())
    if not boxes or any(QUOTES[0] in box for box in boxes):
        raise UserError("the reply gives no clear answer; put it in \\boxed{}, or add a field `answer`")
    fields: dict[str, Any] = {"answer": boxes[0] if len(set(boxes)) == 1 else list(boxes)}
    if len(reply) > len("".join(boxes)) + len("<answer> \\boxed{} </answer>"):
        fields["solution"] = reply
    return fields


def _content(turn: dict[str, Any], row: Row) -> str:
    content = turn.get("content") or turn.get("value")
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        if pictures := [part.get("image") or part.get("image_url") for part in content if not part.get("text")]:
            row.fields["images"] = row.fields.get("images") or pictures
        marked = len(pictures) > 1 and not any("<image" in str(part.get("text")) for part in content)
        content = "\n".join(str(part.get("text") or "<image>") for part in content if marked or part.get("text"))
    if not isinstance(content, str):
        raise UserError("a message has no text")
    return content


def _without_instructions(text: str) -> str:
    """Works back from the end, a sentence at a time, and stops at the first that says anything else."""
    text = text.strip()
    for opening in reversed(list(_OPENING.finditer(text, max(0, len(text) - 2000)))):
        sentence = text[opening.start() :]
        if not _INSTRUCTION.search(sentence) or re.search(r"\d|nearest|decimal|[.?\n]\s*[A-Z][a-z]", sentence.strip()):
            break
        text = text[: opening.start()]
    return text
