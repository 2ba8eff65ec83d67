"""Reward functions as users write them."""

import asyncio
import os
import re
import sys
import time
from fractions import Fraction


def mean(trajectory):
    return 0


def quarters(trajectory):
    return Fraction(len(trajectory.calls), 4) if trajectory.calls else None


def returns(trajectory, value):
    return value


def from_environment(trajectory):
    print("seen by the user")
    return float(os.environ["BONUS"])


async def tidy(trajectory, judge):
    return await judge.rule({"text": trajectory.response}, instructions="Is it tidy?")


def plain_with_judge(trajectory, judge):
    return 0


def count_words(text):
    return len(text.split())


def words(trajectory, sandbox):
    return sandbox.call(count_words, trajectory.response)


async def async_words(trajectory, sandbox, scale=1):
    return scale * await sandbox.run(count_words, trajectory.response)


def trl_text(completions, ground_truth, **kwargs):
    found = [re.search(r"\\boxed\{(.*?)\}", completion) for completion in completions]
    return [float(match[1] == truth) if match else None for match, truth in zip(found, ground_truth, strict=True)]


async def trl_messages(prompts, completions, topic, **kwargs):
    assert [prompt[-1]["content"] for prompt in prompts] == kwargs["question"]
    contents = [completion[0]["content"] for completion in completions]
    return [("<answer>" in content) + (name == "circles") for content, name in zip(contents, topic, strict=True)]


def trl_ids(completion_ids, **kwargs):
    import numpy as np

    return np.array([len(ids) for ids in completion_ids], dtype="float32")


async def trl_returns(completions, value, **kwargs):
    return value


def compute_score(data_source, solution_str, ground_truth, extra_info=None, bonus=0):
    right = f"{{{ground_truth}}}" in solution_str and data_source == "geo3k"
    return {"score": right + bonus + extra_info["index"], "pred": object()}


def with_math_verify(data_source, solution_str, ground_truth, extra_info):
    from math_verify import parse, verify

    return verify(parse(ground_truth, raise_on_error=True), parse(solution_str, raise_on_error=True))


def misbehave(trajectory, how):
    while how == "spin":
        pass
    return {
        "raise": lambda: {}["missing"],
        "exit": sys.exit,
        "die": lambda: os._exit(3),
        "sleep": lambda: time.sleep(20),
        "power": lambda: 9**9**9**9,
    }[how]()


async def async_misbehave(trajectory, how):
    if how == "cancel":
        raise asyncio.CancelledError
    return await asyncio.sleep(20) if how == "wait" else misbehave(trajectory, how)


def threaded_misbehave(trajectory, sandbox, how):
    return misbehave(trajectory, how)


async def async_returns(trajectory, value):
    return value


def trl_calls(completions, **kwargs):
    return [sum("tool_calls" in message for message in completion) for completion in completions]


def trl_letters(completions, **kwargs):
    return [len(set(completion) & set("Iu")) for completion in completions]


def trl_solution(completions, solution):
    return [float(truth in completion) for completion, truth in zip(completions, solution, strict=True)]


def easy_batch(reward_inputs, format_weight=0.1):
    return [easy_each(one) | {"format": format_weight} for one in reward_inputs]


def easy_each(reward_input):
    right = reward_input["ground_truth"] in reward_input["response"]
    return {"overall": right + reward_input["response_length"], "accuracy": right}


def verl_batch(data_sources, solution_strs, ground_truths, extra_infos):
    return list(map(compute_score, data_sources, solution_strs, ground_truths, extra_infos))


def trl_own_fault(completions, **kwargs):
    """It has a fault in its branch for messages, and would give 0 for plain text."""
    return [sum(len(part["content"]) + "1" for part in one if isinstance(part, dict)) for one in completions]
