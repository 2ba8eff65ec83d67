"""Writes a trained policy as a model that others load."""

import itertools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, get_peft_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForImageTextToText
from transformers.core_model_loading import revert_weight_conversion

from metareason_rl.config.models import ModelConfig
from metareason_rl.files.writing import replacing
from metareason_rl.learner import heartbeat, ranks
from metareason_rl.learner.base_learner import Learner
from metareason_rl.learner.network import lora_config
from metareason_rl.learner.publishing import publish
from metareason_rl.runs import checkpoint_files, model_folders
from metareason_rl.runs.directory import RunDirectory
from rollouts.errors import UserError
from rollouts.families import as_published, settings_that_vllm_needs
from rollouts.transcript import ChatFormat
from rollouts.weights import UNMERGED, Shard, Weights, checksum, in_files, read_tensors, write_shards


def export(learner: Learner, run: Path) -> None:
    """Writes `final/`, and with LoRA also `adapter/`. Every rank calls this."""
    weights, settings = publish(learner, 0, run / "weights").result(), learner.model_config
    if ranks.rank() != 0:
        return
    RunDirectory(run).set_aside_unrelated_model()
    with replacing(run / "final") as final:
        if weights.adapter:
            base = AutoModelForImageTextToText.from_pretrained(learner.start, dtype=settings.dtype)
            _save(PeftModel.from_pretrained(base, weights.path, torch_device="cpu"), learner.chat, final)
            with replacing(run / "adapter") as draft:
                shutil.move(weights.path, draft)
                model_folders.write_card(learner.card, draft)
                _keep_others_files(run / "adapter", draft)
        else:
            _save_in_pieces(learner, Path(weights.path), final)
            shutil.rmtree(weights.path)
        model_folders.write_card(learner.card, final)
        _keep_others_files(run / "final", final)


def _save_in_pieces(learner: Learner, shards: Path, folder: Path) -> None:
    """Writes published shards as a Hugging Face model.

    As `save_pretrained` does, but with only one file's tensors in memory at a time.
    """
    config = AutoConfig.from_pretrained(learner.start)
    _complete(config, getattr(torch, learner.model_config.dtype))
    for saved in config, learner.network.generation_config, learner.chat.processor:
        saved.save_pretrained(folder)
    files, size = dict[str, str](), 0
    tensors = itertools.chain(read_tensors(shards), _saved_buffers(learner.network))
    for number, file in enumerate(in_files(Shard(name, tensor, 0) for name, tensor in tensors), 1):
        named = revert_weight_conversion(learner.network, {shard.name: shard.tensor for shard in file})
        named = {name: as_published(config, name, tensor).contiguous() for name, tensor in named.items()}
        save_file(named, path := folder / f"model-{number:05d}.safetensors", {"format": "pt"})
        heartbeat.mark(path)
        files |= dict.fromkeys(named, path.name)
        size += sum(shard.tensor.nbytes for shard in file)
    if number == 1:
        path.rename(folder / "model.safetensors")
    else:
        index = {"metadata": {"total_size": size}, "weight_map": files}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=1))


def _saved_buffers(model: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields the constants that belong in a model's files though they are not trained, such as Gemma's layer scales."""
    for prefix, module in model.named_modules():
        for name, buffer in module.named_buffers(recurse=False):
            if name not in module._non_persistent_buffers_set:
                yield f"{prefix}.{name}".removeprefix("."), buffer.cpu()


def _complete(config: Any, dtype: torch.dtype) -> None:
    """Writes into a transformers config the type of its weights, and whatever vLLM must be told."""
    for part in config, *(getattr(config, name) for name in config.sub_configs):
        if part is not None:  # Gemma 4 may have no audio tower.
            part.dtype = dtype
    config.get_text_config().update(settings_that_vllm_needs(config))


def make_whole(source: Path, folder: Path) -> None:
    """Writes a checkpoint or an adapter, with its base, in the form of a `final/`."""
    chat = ChatFormat.load(str(model_folders.base_of(source)))
    _save(_load_trained(source), chat, folder)


def write_for_engines(checkpoint: Path, folder: Path, dtype: str) -> Weights:
    """Writes a checkpoint's weights as the learner would have handed them to engines that run in `dtype`."""
    model = _load_trained(checkpoint)
    if adapter := isinstance(model, PeftModel):
        model.save_pretrained(folder, save_embedding_layers=False)
    else:
        shards = (Shard(name, weight.data.to(getattr(torch, dtype)), 0) for name, weight in model.named_parameters())
        for number, file in enumerate(in_files(shards)):
            write_shards(file, folder / f"model-{number}.safetensors")
    sizes, checksums = zip(*((tensor.numel(), checksum([tensor])) for _, tensor in read_tensors(folder)), strict=True)
    return Weights(model_folders.manifest(checkpoint)["step"], str(folder), sum(checksums), adapter, sum(sizes))


def _load_trained(source: Path) -> Any:
    """Returns the model of a checkpoint or an adapter. An adapter is not merged."""
    base = str(model_folders.base_of(source))
    if adapter := model_folders.adapter_of(source):
        trained_in = next(read_tensors(adapter))[1].dtype
        model = AutoModelForImageTextToText.from_pretrained(base, dtype=trained_in)
        return PeftModel.from_pretrained(model, adapter, torch_device="cpu")
    if cause := checkpoint_files.damage(source):
        raise UserError(f"{source} is damaged: {cause}")
    settings = ModelConfig.model_validate(model_folders.manifest(source)["model"])
    model = AutoModelForImageTextToText.from_pretrained(base, dtype=settings.dtype)
    if lora := lora_config(model, settings):
        model = get_peft_model(model, lora)
    parameters = dict(model.named_parameters())
    for key, tensor in read_tensors(source):
        if key.startswith("weight/"):  # rounded as they were for the engines
            parameters[key.removeprefix("weight/")].data.copy_(tensor.to(getattr(torch, settings.dtype)))
    return model


@torch.no_grad()
def unmerge(final: Path, folder: Path) -> None:
    """Takes the adapter out of a merged model again, and leaves it beside the base, which goes back to bf16."""
    chat = ChatFormat.load(str(final))
    merged = AutoModelForImageTextToText.from_pretrained(final, dtype="float32")
    model = PeftModel.from_pretrained(merged, final / "adapter", torch_device="cpu")
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            layer.get_base_layer().weight -= layer.get_delta_weight("default")
    _save(model.unload().bfloat16(), chat, folder)
    shutil.copytree(final / "adapter", folder / UNMERGED)


def _save(model: Any, chat: ChatFormat, folder: Path) -> None:
    """Writes a model with its processor.

    An adapter is merged in fp32, since bf16 would round most of a small update away.
    """
    if isinstance(model, PeftModel):
        model.save_pretrained(folder / "adapter", save_embedding_layers=False)
        (folder / "adapter" / "README.md").unlink()  # PEFT's empty form
        model = model.float().merge_and_unload()
    _complete(model.config, model.dtype)
    for name, weight in model.named_parameters():
        weight.data = as_published(model.config, name, weight.data).contiguous()
    model.save_pretrained(folder)
    chat.processor.save_pretrained(folder)


def _keep_others_files(old: Path, new: Path) -> None:
    """Copies the files that we did not write from `old` to `new`.

    A user may have added a README, a licence or a converted copy to the folder that is about to be replaced.
    """
    for path in old.glob("*"):
        if not (new / path.name).exists() and not path.match("model*.safetensors*"):
            (shutil.copytree if path.is_dir() else shutil.copy2)(path, new / path.name)
