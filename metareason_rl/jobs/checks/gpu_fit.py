"""Says whether a config fits some GPUs, from the model's config alone."""

from collections.abc import Sequence

from metareason_rl.config.models import RoleConfig
from metareason_rl.config.schema import Config
from metareason_rl.jobs.checks.memory_estimate import Sizes, gib, skeleton
from metareason_rl.launch.engines import training_roles
from rollouts.engines.vllm import GPU_SHARE

_GIB = 1 << 30
_RUNTIME = 2 * _GIB
"""For CUDA itself, its graphs and its workspaces, in each process."""
ASSUMPTIONS = """\
assumes   16 bytes for each trained parameter, and 2 for each frozen one under LoRA or in the KL term's reference
          2 GiB of each GPU for CUDA in each process, and that vLLM takes 90% of its share
          a rule of thumb for activations, which has never been compared with a GPU
          4 GiB of host memory for each process on a GPU, and 8 GiB for an engine's pictures"""


def plan(config: Config, sizes: Sizes, cards: Sequence[float]) -> tuple[list[str], list[str]]:
    """Returns the estimates, and what does not fit. `cards` are the GiB of each GPU."""
    train = config.train
    card = min(cards, default=0) * _GIB
    learner = sizes.learner_state + sizes.activations + (_RUNTIME if train.gpus else 0)
    engine, engine_room = _engine_and_its_room(config, sizes, card)
    episodes = f"; {max(0, int((engine_room - engine) / sizes.episode_cache))} fit" if engine_room else ""
    lines = [
        f"model     {sizes.parameters / 1e6:,.1f}M parameters, {sizes.trained / 1e6:,.1f}M of them trained",
        f"learner   about {gib(learner)} on each rank, {gib(sizes.activations)} of it for a micro-batch",
        f"engine    {gib(sizes.engine_weights)} of weights, {gib(sizes.episode_cache)} for a full episode{episodes}",
    ]
    limits = [
        (learner, card * train.gpus, "the learner", "Add train.workers, or lower train.micro_batch_tokens."),
        (engine + sizes.episode_cache, engine_room, "an engine", "Raise rollout.gpus, or lower rollout.max_tokens."),
    ]
    wanted = gpus_wanted(config, bool(cards))
    for key, role in _roles_on_gpus(config, bool(cards)).items():
        gpus, weights = role.gpus or 1, 2 * skeleton(role.model).num_parameters()
        lines.append(f"{key:<9} {gib(weights)} of weights")
        advice = "Raise judge.gpus, or set judge.url." if key == "judge" else "Raise teacher.gpus."
        limits.append((weights + 2 * _RUNTIME, card * gpus * GPU_SHARE, f"the {key}", advice))
    lines += [
        f"gpus      {wanted:g} of the {len(cards)} are used",
        f"host      about {gib(sizes.host)} of memory, {gib(sizes.host_copies)} of it for weights and checkpoints",
        f"disk      {gib(sizes.least_disk)} to {gib(sizes.most_disk)} for checkpoints and weights",
    ]
    faults = [f"the job needs {wanted:g} GPUs and has {len(cards)}."] if wanted > len(cards) else []
    for need, room, name, advice in limits:
        if 0 < room < need:
            faults.append(f"{name} may need {gib(need)} and has {gib(room)}. {advice}")
    return lines, faults


def gpus_wanted(config: Config, has_gpus: bool) -> float:
    """Returns the GPUs that the job reserves. A role with no `gpus` of its own takes one only if there are some."""
    roles = sum(role.gpus or 1 for role in _roles_on_gpus(config, has_gpus).values())
    return config.train.workers * config.train.gpus + config.rollout.workers * config.rollout.gpus + roles


def cached_tokens(config: Config, sizes: Sizes, card_gib: float) -> float:
    """Returns the number of tokens whose keys and values an engine has room for."""
    engine, room = _engine_and_its_room(config, sizes, card_gib * _GIB)
    return max(0, room - engine) / sizes.episode_cache * (config.rollout.max_prompt_tokens + config.rollout.max_tokens)


def _engine_and_its_room(config: Config, sizes: Sizes, card: float) -> tuple[float, float]:
    gpus = config.rollout.gpus
    return sizes.engine_weights + (_RUNTIME if gpus else 0), card * gpus * GPU_SHARE


def _roles_on_gpus(config: Config, has_gpus: bool) -> dict[str, RoleConfig]:
    found: dict[str, RoleConfig] = {}
    for key, role in training_roles(config).items():
        # Roles that name the same model share an engine.
        if has_gpus and role and not role.url and role.gpus != 0 and all(role.model != r.model for r in found.values()):
            found[key] = role
    return found
