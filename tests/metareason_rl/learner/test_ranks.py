"""Two sharded ranks on the CPU, through the code that GPUs run."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.parts.local_cluster import free_port
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory
from rollouts.weights import read_tensors
from tests.metareason_rl.learner.batches import (
    OBJECTIVES,
    check_second_update,
    for_two_updates,
    hand_written_gradient,
    mixed_groups,
    objective_config,
    relative_error,
    second_update,
)

pytestmark = pytest.mark.slow
CASES = {
    "text-only rank": [],
    "filler": ["train.micro_batch_tokens=1", "train.gradient_checkpointing=true"],
    "lora": ["model.lora={rank: 4}", "train.kl=0.1"],
    "bfloat16": ["model.dtype=bfloat16", "model.lora={rank: 4}"],
}


def learner_for(model, case):
    from tests.support import grpo_learner

    common = ["train.max_logprob_gap=100", "train.scale_advantages=false", "train.max_grad_norm=1e9"]
    return grpo_learner(load_config("tiny", [f"model.name={model}", *common, *CASES[case]]))


def gradient(learner, groups):
    from metareason_rl.learner import ranks

    next(learner.gradients(groups, 0))
    norm = ranks.finish_gradients(list(learner.trainable.values()), 1e9)
    return dict(ranks.gathered((name, weight.grad) for name, weight in learner.trainable.items())), norm


def after_a_settled_step(learner, groups):
    """Momentum moves the weights in a step that has no gradient, and every rank must then use the moved ones."""
    learner.step(groups, 1)
    learner.step(groups[3:], 2)
    return gradient(learner, groups)[0]


def handed_over(learner, folder):
    """The weights, and what an engine gets of them from files and, after another has died midway, by broadcast."""
    from metareason_rl.learner import ranks
    from metareason_rl.learner.publishing import publish
    from rollouts.broadcast import Receiver, Sender

    sender, got = Sender(folder / "store", ranks.rank()), []
    ways = [publish(learner, 1, folder, one).result() for one in (None, sender)]
    if ranks.rank() == 0:
        next(Receiver().tensors(ways[1]))
        got = [dict(Receiver().tensors(weights)) for weights in ways]
    weights = dict(ranks.gathered(learner.weights.items()))
    sender.close()  # only now, when every rank knows that rank 0 has received
    return weights, got


def deliberate_breaches(learner, folder):
    """What the guard records when each rule is broken on purpose."""
    import threading

    import torch.distributed as dist

    record = os.environ["GPU_RULE_BREACHES"] = str(folder / f"breaches-{dist.get_rank()}")
    dist.broadcast_object_list([None])
    reader = threading.Thread(target=next(iter(learner.weights.values())).detach)
    reader.start()
    reader.join()
    return set(Path(record).read_text().splitlines())


def rank_main(folder):
    import torch.distributed as dist

    from metareason_rl.learner import checkpoints, ranks
    from metareason_rl.learner.packing import Row

    dist.init_process_group("gloo")
    model, batches = pickle.loads((folder / "input").read_bytes())
    results = {}
    for case, groups in batches.items():
        learner = learner_for(model, case)
        rows = [Row.of(t.tokens, learner.chat.vision) for group in groups for t in group.scored]
        packs = [(len(pack.pictures), bool(pack.mask.any())) for pack in learner.packs(rows)]
        results[case] = (*gradient(learner, groups), packs)
        if case == "text-only rank":
            learner.optimiser.zero_grad()
            learner.step(groups, 1)
            checkpoints.save(learner, RunDirectory(folder), 1, {}).result()
            results["handed over"] = handed_over(learner, folder)
            resumed = learner_for(model, case)
            checkpoints.restore(resumed, RunDirectory(folder / "whole"))
            results["resumed"] = dict(ranks.gathered(checkpoints._tensors(resumed)))
        if case == "filler":
            results["after a settled step"] = after_a_settled_step(
                learner_for(model, "text-only rank"), batches["lora"]
            )
    for loss in OBJECTIVES:
        results[loss] = second_update(objective_config(model, loss), for_two_updates(batches["lora"]))
    results["breaches"] = deliberate_breaches(learner, folder)
    (folder / f"output-{dist.get_rank()}").write_bytes(pickle.dumps(results))
    dist.destroy_process_group()


@pytest.fixture(scope="module")
async def sharded(tiny_model, chat, tmp_path_factory):
    from dataclasses import replace

    folder = tmp_path_factory.mktemp("ranks")
    groups = await mixed_groups(chat, tiny_model)
    pair = replace(groups[0], trajectories=(groups[1].trajectories[0], groups[2].trajectories[1]))
    odd = replace(groups[0], trajectories=groups[0].trajectories[1:4])
    batches = dict.fromkeys(CASES, groups) | {"text-only rank": [pair], "filler": [odd]}
    from metareason_rl.learner import checkpoints

    alone = learner_for(tiny_model, "text-only rank")
    alone.step(groups, 1)
    checkpoints.save(alone, RunDirectory(folder / "whole"), 1, {}).result()
    (folder / "input").write_bytes(pickle.dumps((tiny_model, batches)))
    return folder, batches, run_ranks(folder)


def run_ranks(folder, module=__name__):
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    command = [sys.executable, "-m", module, folder]
    processes = [
        subprocess.Popen(
            command, env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank}, cwd=Path(__file__).parents[3]
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [pickle.loads((folder / f"output-{rank}").read_bytes()) for rank in (0, 1)]


@pytest.mark.parametrize("case", ["text-only rank", "filler"])
def test_two_ranks_give_the_hand_written_gradient(sharded, tiny_model, case):
    _, batches, results = sharded
    expected = hand_written_gradient(tiny_model, batches[case])
    for result in results:
        ours, norm, _ = result[case]
        assert relative_error(ours, expected) < 1e-5
        assert norm == pytest.approx(sum(float(grad.square().sum()) for grad in expected.values()) ** 0.5, rel=1e-4)
    packs = [result[case][2] for result in results]
    assert sorted(packs) == (
        [[(0, True)], [(1, True)]] if case == "text-only rank" else [[(3, True), (0, False)], [(3, True)] * 2]
    )


@pytest.mark.parametrize(("case", "tolerance"), [("lora", 1e-5), ("bfloat16", 0.1)])
def test_two_ranks_give_one_process_gradient_with_adapters(sharded, tiny_model, case, tolerance):
    _, batches, results = sharded
    assert relative_error(results[0][case][0], gradient(learner_for(tiny_model, case), batches[case])[0]) < tolerance


@pytest.mark.parametrize("loss", OBJECTIVES)
def test_two_ranks_give_each_objectives_gradient(sharded, tiny_model, loss):
    _, batches, results = sharded
    check_second_update(objective_config(tiny_model, loss), for_two_updates(batches["lora"]), *results[1][loss])


def test_two_ranks_keep_no_old_weights_after_a_step_without_a_gradient(sharded, tiny_model):
    _, batches, results = sharded
    expected = after_a_settled_step(learner_for(tiny_model, "text-only rank"), batches["lora"])
    assert relative_error(results[0]["after a settled step"], expected) < 1e-3


def test_a_checkpoint_of_two_ranks_resumes_on_one(sharded, tiny_model):
    from metareason_rl.learner import checkpoints

    folder, batches, _ = sharded
    resumed, alone = learner_for(tiny_model, "text-only rank"), learner_for(tiny_model, "text-only rank")
    assert checkpoints.restore(resumed, RunDirectory(folder))[0] == 1
    alone.step(batches["text-only rank"], 1)
    assert (
        relative_error(
            {name: weight.detach() for name, weight in resumed.trainable.items()}, alone.network.state_dict()
        )
        < 1e-5
    )
    moments = [
        {name: one.optimiser.state[p]["exp_avg"] for name, p in one.trainable.items()} for one in (resumed, alone)
    ]
    assert relative_error(*moments) < 1e-5


def test_a_checkpoint_of_whole_tensors_resumes_on_two_ranks(sharded):
    folder, _, results = sharded
    saved = dict(read_tensors(folder / "whole" / "checkpoints" / "step-000001"))
    assert saved.keys() == results[1]["resumed"].keys()
    assert all(tensor.equal(saved[name]) for name, tensor in results[1]["resumed"].items())


def test_each_rank_writes_or_sends_only_its_part_and_an_engine_gets_the_whole(sharded):
    folder, _, results = sharded
    weights, ways = results[0]["handed over"]
    assert [[tensor.equal(way[name]) for name, tensor in weights.items()] for way in ways] == [
        [True] * len(weights)
    ] * 2
    sizes = [path.stat().st_size for path in (folder / "checkpoints" / "step-000001").glob("*.safetensors")]
    assert len(sizes) == 2
    assert max(sizes) < 0.75 * sum(sizes)


def test_the_guard_sees_a_breach_of_either_rule(sharded):
    assert sharded[2][1]["breaches"] == {
        "a message on the default group: broadcast_object_list",
        "a background thread touched a live tensor",
    }


if __name__ == "__main__":
    rank_main(Path(sys.argv[1]))
