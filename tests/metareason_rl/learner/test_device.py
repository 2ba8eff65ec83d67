"""The learner's step on a make-believe device, which refuses tensors that were left on the host as CUDA does."""

import pytest

from metareason_rl.launch.settings import load_config
from tests.metareason_rl.learner.batches import mixed_groups

pytestmark = pytest.mark.slow

CROSSING = ("copy_", "to", "cpu", "__getitem__", "__setitem__", "index_put_", "_has_compatible_shallow_copy_type")


def make_believe_device():
    """Returns a device, and a mode in which the tensors put on it keep their numbers but do not mix with others."""
    import torch
    from torch.utils._pytree import tree_leaves

    device = torch.device("cpu", 1)

    def is_there(tensor):
        return getattr(tensor, "on_device", False)

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            name, leaves = getattr(function, "__name__", ""), tree_leaves((args, kwargs))
            attribute = getattr(getattr(function, "__self__", None), "__name__", "")
            tensors = [leaf for leaf in leaves if type(leaf) in (torch.Tensor, torch.nn.Parameter)]
            there = any(map(is_there, tensors))
            if (name, attribute) == ("__get__", "device") and there:
                return device
            if (name, attribute) == ("__set__", "data"):
                args[0].on_device = is_there(args[1])
                return function(*args)
            mixed = there and any(tensor.ndim and not is_there(tensor) for tensor in tensors)
            assert not mixed or name in CROSSING, f"{name} got a tensor that was left on the host"
            assert not (there and name == "numpy"), "numpy got a tensor that is on the device"
            if name in ("__getitem__", "__setitem__"):
                assert is_there(args[0]) or not there, f"{name} got a tensor that was left on the host"
            if name == "copy_":
                return function(*args, **kwargs or {})

            named = [leaf for leaf in leaves if isinstance(leaf, torch.device | str) and str(leaf).startswith("cpu")]
            target = torch.device(named[0]) == device if named else there and name != "cpu"
            result = function(*args, **kwargs or {})
            if name in ("to", "cpu") and result is args[0] and target != is_there(result):
                result = result.clone()
            for leaf in tree_leaves(result):
                if isinstance(leaf, torch.Tensor) and target:
                    leaf.on_device = True
            return result

    return device, Mode()


@pytest.fixture
def on_device(monkeypatch):
    from accelerate import Accelerator

    device, mode = make_believe_device()
    monkeypatch.setattr(Accelerator, "device", device)
    return mode


@pytest.fixture(scope="module")
async def groups(chat, tiny_model):
    return await mixed_groups(chat, tiny_model)


def config_with(model, *settings):
    return load_config("tiny", [f"model.name={model}", "train.max_logprob_gap=100", *settings])


@pytest.mark.parametrize(
    "settings",
    [
        ["train.kl=0.1", "model.freeze=[vision, connector]"],
        ["model.lora={rank: 4}", "train={kl: 0.1, minibatches: 2, loss: gspo, correction: sequence, entropy: 0.1}"],
    ],
)
def test_a_grpo_step_leaves_no_tensor_on_the_host(tiny_model, groups, on_device, settings):
    from tests.support import grpo_learner

    with on_device:
        assert grpo_learner(config_with(tiny_model, *settings)).step(groups, 1)["train/grad_norm"] > 0


def test_an_sft_step_leaves_no_tensor_on_the_host(tiny_model, groups, on_device):
    from tests.support import sft_learner

    with on_device:
        traces = [trajectory.tokens for trajectory in groups[0].trajectories]
        assert sft_learner(config_with(tiny_model)).step(traces, 1)["train/grad_norm"] > 0


@pytest.mark.parametrize("field", ["advantages", "positions", "sampler_logprobs"])
def test_a_tensor_that_is_left_on_the_host_is_caught(tiny_model, groups, on_device, monkeypatch, field):
    from dataclasses import replace

    from metareason_rl.learner import base_learner
    from tests.support import grpo_learner

    def careless(*arguments, pack=base_learner.pack):
        packed = pack(*arguments)
        return replace(packed, **{field: getattr(packed, field).cpu()})

    monkeypatch.setattr(base_learner, "pack", careless)
    with on_device, pytest.raises(AssertionError, match="left on the host"):
        grpo_learner(config_with(tiny_model)).step(groups, 1)
