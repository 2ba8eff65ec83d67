"""Writes a trained model as a Hugging Face folder that can be shared."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.schema import ENVIRONMENTS
from metareason_rl.config.secrets import remember_environment
from metareason_rl.console import say, scrubbed
from metareason_rl.files.writing import replacing
from metareason_rl.jobs.exporting.local_paths import without_local_paths
from metareason_rl.jobs.exporting.model_card import model_card
from metareason_rl.launch.models import present_base
from metareason_rl.runs import fingerprint, lineage, migrations, model_folders, summary
from metareason_rl.runs.directory import RunDirectory, named, named_folder, numbered, run_of
from rollouts.errors import UserError

_FILES = (*fingerprint.MODEL_FILES, "*.index.json", "special_tokens_map.json", "added_tokens.json")
"""The files of a model. Whatever else a user keeps beside them is not shared."""


def export(name: str, folder: Path, evaluation_names: Sequence[str] = ()) -> None:
    """Writes the named model into a new folder, with a card that holds the results of the named evaluations too."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder}: is not empty; name a new folder")
    source = _source(name)
    origin = lineage.of_model(str(source))
    evaluations = [_evaluation_of(source, origin, named(one)) for one in evaluation_names]
    say(f"model     {source}")
    remember_environment()
    with replacing(folder) as draft:
        _write_weights(migrations.exact_model(source), draft)
        run = run_of(str(source))
        if card := migrations.card(model_folders.read_card(source), run.saved_config() if run else {}):
            model_folders.write_card(_shareable(card), draft)
        for file in draft.rglob("*config.json"):
            _forget_origin(file)
        text = model_card(folder.resolve().name, origin, evaluations, (draft / "adapter").is_dir())
        (draft / "README.md").write_text(scrubbed(text), encoding="utf-8")


def _source(name: str) -> Path:
    """Returns the folder of the named model. A run gives its best checkpoint or, if it has no best, its last model."""
    folder = named_folder(name).resolve()
    if (folder / "run.json").is_file():
        run = RunDirectory(folder)
        checkpoints = numbered(run.checkpoints)
        if best := summary.best(run):
            return checkpoints[best["step"]]
        if run.final.exists():
            return run.final
        if checkpoints:
            return checkpoints[max(checkpoints)]
        raise UserError(f"{name} has saved no model")
    if not ((folder / "config.json").is_file() or model_folders.base_of(folder)):
        raise UserError(f"{name} is not a run, a checkpoint, an adapter or a model's folder")
    return folder


def _evaluation_of(source: Path, origin: lineage.Lineage, run: RunDirectory) -> RunDirectory:
    """Returns the evaluation, and raises unless it is a finished one of this model."""
    if run.read("run")["kind"] != "eval" or run.read("summary").get("status") != "finished":
        raise UserError(f"--eval: {run.path} is not a finished evaluation")
    about = migrations.about(run.read("run"))
    model = about["config"]["model"]["name"]
    ours, theirs = ([(stage.run.path, stage.step) for stage in one.stages] for one in (origin, lineage.of_run(run)))
    if ours != theirs or (not ours and model != str(source)):
        raise UserError(f"--eval: {run.path} evaluated {model}, and the model to export is {source}")
    if fingerprint.of_model("model.name", model)["model.name"] != about["work"]["model.name"]:
        raise UserError(f"--eval: {model} has changed since {run.path} evaluated it")
    return run


def _write_weights(source: Path, folder: Path) -> None:
    if source.name == "adapter" and (source.parent / "config.json").is_file():  # It is merged there already.
        source = source.parent
    if model_folders.base_of(source):
        from metareason_rl.learner.exporting import make_whole

        present_base(source, "export")
        return make_whole(source, folder)
    for part in filter(Path.is_dir, (source, source / "adapter")):
        (target := folder / part.relative_to(source)).mkdir()
        for file in {file for pattern in _FILES for file in part.glob(pattern) if file.is_file()}:
            shutil.copyfile(file, target / file.name)


def _shareable(card: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `metareason.json` without paths. The text of a system prompt stays as the model saw it."""
    shareable = without_local_paths(card)
    for name in card["shown"].keys() & ENVIRONMENTS:
        shareable["shown"][name]["system_prompt"] = card["shown"][name]["system_prompt"]
    return shareable


def _forget_origin(file: Path) -> None:
    """Takes out of a config file, at any depth, the folder that the model or its tokenizer was read from."""

    def shareable(settings: dict[str, Any]) -> dict[str, Any]:
        return {
            key: value
            for key, value in settings.items()
            if not (key.endswith(("_path", "_file")) and os.path.isabs(str(value)))
        }

    text = file.read_text(encoding="utf-8")
    if (content := json.loads(text, object_hook=shareable)) != json.loads(text):
        file.write_text(json.dumps(content, indent=2) + "\n")
