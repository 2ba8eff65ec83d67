"""Writes the README of an exported model: what it was trained from and on, its results, and its settings."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import yaml

from metareason_rl.config.schema import ENVIRONMENTS
from metareason_rl.jobs.exporting.local_paths import without_local_paths
from metareason_rl.jobs.reporting.experiments import set_prefixes
from metareason_rl.jobs.reporting.formats import markdown_text
from metareason_rl.runs import evaluation, fingerprint, migrations, summary
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.lineage import Lineage, Stage

_METRICS = ("accuracy", "majority_accuracy", "sound_accuracy", "without_tools/accuracy", "tool_use")
_NOT_SETTINGS = ("output_dir", "tracking")
_ONLY_FOR_GRPO = ("warmup", "warmup_traces", "rewards", "judge", "teacher", "rollout", "train", "eval")

_USE = """## Use

The model writes calls to tools, and expects each call to be carried out and its picture shown to it.
`metareason.json` records how it was shown problems in training, and these commands follow that file.

```bash
metareason solve --image P.png "The question" model.name=THIS_FOLDER
metareason serve model.name=THIS_FOLDER
```

transformers and vLLM load the folder as they do any model of its family, and then run it without the tools.
"""
_MERGED = (
    "It was trained with LoRA. The adapter is merged in fp32, since bf16 would round most of the update away, "
    "so give vLLM `--dtype float32`. The adapter alone is in `adapter/`.\n"
)


def model_card(name: str, origin: Lineage, evaluations: Sequence[RunDirectory], has_adapter: bool) -> str:
    """Returns the card as Markdown, under the metadata that the Hugging Face Hub reads."""
    metadata = {"library_name": "transformers", "pipeline_tag": "image-text-to-text", "tags": ["metareason-rl"]}
    if base := _hub_name(origin.base):
        metadata["base_model"] = base
    steps = ", and then ".join(f"{stage.method} up to step {stage.step:,}" for stage in origin.stages)
    if steps:
        story = f"This is the model {_text(origin.base)} after {steps}."
    else:
        story = "This model was exported away from its run, so its data and settings are not known."
    parts = [
        f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---\n",
        f"# {_text(name)}\n",
        f"{story} It was exported by metareason-rl {version('metareason-rl')}.\n",
        _USE,
        *([_MERGED] if has_adapter else []),
        *_results(origin, evaluations),
    ]
    if origin.stages:
        parts += ["## Data\n", "".join(f"- {_data(stage)}\n" for stage in origin.stages), "## Settings\n"]
        parts += [f"{stage.method} ran with these settings.\n\n{_settings(stage)}" for stage in origin.stages]
    return "\n".join(parts)


def _hub_name(model: str) -> str | None:
    """Returns the model's name if that is a name on the Hub, and not a folder or one of our own."""
    return model if re.fullmatch(r"[\w.-]+/[\w.-]+", model) and not os.path.isdir(model) else None


def _text(value: object) -> str:
    return markdown_text(" ".join(str(without_local_paths(value)).split()))


def _results(origin: Lineage, evaluations: Sequence[RunDirectory]) -> list[str]:
    rows, notes = list[str](), list[str]()
    if origin.stages and origin.stages[-1].method == "GRPO":
        stage = origin.stages[-1]
        curve = summary.curve(stage.run)
        for step, when in ((0, "before GRPO"), (stage.step, f"at step {stage.step:,}")):
            if step in curve:
                rows += _rows(stage.about["config"], curve[step], when)
        if stage.step in curve:
            notes.append(_method("In training", stage.about))
        if stage.step == summary.best(stage.run).get("step") and len(curve) > 2:
            notes.append("This checkpoint scored highest of those that the run kept, so that figure flatters it.")
    for number, run in enumerate(evaluations, 1):
        about = migrations.about(run.read("run"))
        rows += _rows(about["config"], run.read("summary"), f"in evaluation {number}")
        notes.append(_method(f"In evaluation {number}", about))
    if not rows:
        return ["## Results\n", "No evaluation of this model was recorded.\n"]
    head = "| Problems | When | Measure | Result, with its 95% interval |\n|---|---|---|---|\n"
    return ["## Results\n", head + "".join(rows), "\n".join(notes) + "\n"]


def _rows(config: Mapping[str, Any], metrics: Mapping[str, Any], when: str) -> Iterator[str]:
    lines = evaluation.readable(metrics)
    for name, prefix in set_prefixes(config).items():
        problems = f"{_text(name)} ({metrics[f'{prefix}problems']:,})"
        if skipped := metrics.get(f"{prefix}skipped_rows"):
            problems += f", without {skipped:,} rows that could not be read"
        for metric in _METRICS:
            if result := lines.get(f"{prefix}{metric}".removeprefix("eval/")):
                yield f"| {problems} | {when} | `{metric}` | {result} |\n"


def _method(when: str, about: Mapping[str, Any]) -> str:
    config = about["config"]
    sampling, judge = config["eval"], config["judge"]
    tries = "once" if sampling["samples"] == 1 else f"{sampling['samples']} times"
    text = f"{when}, each problem was tried {tries} at temperature {sampling['temperature']:g}"
    text += f", in at most {config['rollout']['max_tokens']:,} tokens"
    if about["work"].get(fingerprint.NO_TOOLS) is True:
        text += ", with the tools off"
    graders = f"SymPy and {_text(judge['model'])}" if judge else "SymPy"
    text += f". Answers were graded by {graders}."
    if seen := about.get("trained_on"):
        text += f" The model had been trained on {seen:,} of these problems."
    return text


def _data(stage: Stage) -> str:
    config = stage.about["config"]
    data = config["data"]
    sources = [one["source"] for one in data["train"]] if isinstance(data["train"], list) else [data["train"]]
    if stage.method == "SFT" and config["sft"]["data"]:
        sources = config["sft"]["data"]
    names = [
        _text(source or f"problems from the generator {without_local_paths(data['generator'])}") for source in sources
    ]
    text = f"{stage.method} trained on {', '.join(names)}."
    if stage.method == "GRPO" and config["warmup"]:
        text += f" It began with a warm-up of {config['sft']['max_steps']:,} steps of SFT on {config['warmup']} traces."
    if skipped := stage.about.get("skipped_rows"):
        text += f" {skipped:,} rows could not be read, and were left out."
    for change in stage.about.get("accepted_changes", []):
        text += f" At step {change['step']:,}, {_text(change['change'])}."
    return text


def _settings(stage: Stage) -> str:
    config = stage.about["config"]
    unused = [*_NOT_SETTINGS, *(_ONLY_FOR_GRPO if stage.method == "SFT" else ())]
    if config["environment"] in ENVIRONMENTS:
        unused += [name for name in ENVIRONMENTS if name != config["environment"]]
    if stage.method == "GRPO" and not config["warmup"]:
        unused.append("sft")
    tree = without_local_paths({key: value for key, value in config.items() if key not in unused})
    text = yaml.safe_dump(tree, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}yaml\n{text}{fence}\n"
