"""Solves users' problems with models that are loaded once, through the same episode loop as training."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from metareason_rl.config.schema import Config
from metareason_rl.jobs.models.warmup import named_model
from metareason_rl.jobs.serving.question import InChat, Question
from metareason_rl.launch import cluster, engines, tasks
from metareason_rl.runs.pages import episode
from metareason_rl.runs.pages.document import document
from metareason_rl.task import Services
from rewards.answers import vote
from rollouts.endpoint import RemotePolicy
from rollouts.environment import Opening
from rollouts.episode import run_episode
from rollouts.messages import Message
from rollouts.policy import Conversation, Policy, Reply, Sampling
from rollouts.sandbox.launcher import shared_servers
from rollouts.together import together
from rollouts.trajectory import Problem, Trajectory, Turn

if TYPE_CHECKING:
    from rollouts.streaming_policy import Engines


@dataclass(frozen=True)
class Solution:
    answer: tuple[str, ...]
    """The contents of the final boxes. Empty if the reasoner gave none."""
    path: str
    """`given_figure`, `digitised_figure`, `converted_figure`, `text_only` or `preparation_failed`."""
    reason: str
    trajectory: Trajectory
    """The episode or, after a vote, the first one that gave the commonest answer."""
    episodes: tuple[Trajectory, ...] = ()
    """Every episode that was sampled."""
    votes: tuple[tuple[tuple[str, ...], int], ...] = ()
    """Each distinct answer with the number of episodes that gave it, the commonest first."""

    def tally(self) -> str:
        """Returns the votes in words, such as `5 for 12, 2 for 13, of 8 episodes`."""
        counts = [f"{count} for {'; '.join(answer)}" for answer, count in self.votes]
        return f"{', '.join(counts) or 'none'}, of {len(self.episodes)} episodes"

    def votes_as_html(self) -> str:
        return episode.note(f"Votes: {self.tally()}.") if len(self.episodes) > 1 else ""

    def html(self) -> str:
        """Returns one self-contained page, with every state of the figure."""
        return document("Solution", episode.whole(self.trajectory) + self.votes_as_html())


class Listener:
    """Is told of an episode as it goes."""

    text: Callable[[str], object] | None = None
    """If it is set, it gets the policy's text as that is written."""

    async def prepared(self, problem: Problem) -> None:
        pass

    def opened(self, opening: Opening) -> None:
        pass

    def turn(self, turn: Turn) -> None:
        pass


class Reasoner:
    """Use it on one event loop. Its models are on Ray if there are several workers, or several that need a GPU."""

    def __init__(self, config: Config) -> None:
        self.config, self.task = config, tasks.load_task(config)
        workers, gpus = (1, 0.0) if config.model.url else (config.rollout.workers, config.rollout.gpus)
        sections = {role: section for role in ("converter", "figure_judge") if (section := getattr(config, role))}
        self._roles = engines.Roles(sections, cluster.gpus if workers > 1 else cluster.local_gpus, config.model)
        self._on_ray = workers > 1 or self._roles.need_ray(gpus)
        if self._on_ray:
            cluster.check_resources({"rollout": (workers, gpus)} | self._roles.needs)
        self._models: dict[str, Any] = dict.fromkeys(sections, self)
        self._role_models: dict[str, Any] = {}
        self._engines: Engines | None = None
        self._started: asyncio.Future[None] | None = None
        # Pictures are digitised apart, so that no episode's tools wait for them.
        with shared_servers():
            self.sandbox, self._digitising = (self.task.sandbox(config.rollout.sandbox_workers) for _ in range(2))

    async def start(self) -> None:
        self._started = self._started or asyncio.ensure_future(self._start())
        await asyncio.shield(self._started)

    async def start_all(self) -> None:
        """Starts the policy and then each role's model, which would otherwise start when it is first asked."""
        await self.start()
        for model in self._role_models.values():
            await model.start()

    async def _start(self) -> None:
        config, rollout = self.config, self.config.rollout
        self._role_models = self._roles.on_cluster() if self._on_ray else self._roles.here()
        if endpoint := engines.policy_endpoint(config):
            self._remote = RemotePolicy(endpoint)
            return
        spec = engines.sampling_engine(config, await asyncio.to_thread(named_model, config))
        from rollouts.streaming_policy import Engines, EngineWorker

        new_worker: Any = EngineWorker
        if self._on_ray:
            from rollouts.actors import Remote

            threads = rollout.threads or cluster.cpu_threads(rollout.workers)
            new_worker = partial(Remote, EngineWorker, gpus=rollout.gpus, threads=threads, spread=True)
        self._engines = Engines(spec, new_worker, rollout.workers, rollout.patience)
        await self._engines.fleet.start()

    async def solve(self, question: Question, sampling: Sampling, listeners: Sequence[Listener]) -> list[Solution]:
        """Prepares a question's problem once, and solves it anew for each listener."""
        await self.start()
        services = Services(self._digitising, self._models | self._role_models, remember=False)
        problem = await self.task.prepare(question.problem, services)
        question = replace(question, problem=problem if question.tools else problem.without_tools())
        return await together(
            self._solution(question, sampling.seeded("choice", number) if number else sampling, listener)
            for number, listener in enumerate(listeners)
        )

    async def _solution(self, question: Question, sampling: Sampling, listener: Listener) -> Solution:
        """Samples one episode or, if `eval.samples` is above 1, that many and lets them vote."""
        problem, samples = question.problem, self.config.eval.samples
        await listener.prepared(problem)
        if samples == 1:
            episodes = [await self._episode(question, sampling, listener)]
        else:
            episodes = await together(self._episode(question, sampling.seeded(n), Listener()) for n in range(samples))
        votes = await vote([one.answer for one in episodes], problem.choices, self.sandbox, problem.question)
        winner = episodes[votes[0][0] if votes else 0]
        if samples > 1:
            _replay(winner, listener)
        counts = tuple((episodes[places[0]].answer, len(places)) for places in votes)
        return Solution(winner.answer, problem.path, problem.path_reason, winner, tuple(episodes), counts)

    async def _episode(self, question: Question, sampling: Sampling, listener: Listener) -> Trajectory:
        def on_turn(turn: Turn) -> None:
            if listener.text and not self._engines:  # An endpoint gives a whole turn at once.
                listener.text(turn.text)
            listener.turn(turn)

        policy = _ListeningPolicy(self._policy(listener.text), listener)
        chat = InChat(question, self.task.environment(question.problem, self.sandbox), policy)
        return await run_episode(question.problem, chat, chat, sampling, on_turn)

    async def ask(self, messages: Sequence[Message], sampling: Sampling) -> Reply:
        """Has the policy answer one question. For a converter that has the same model as the policy."""
        return await self._policy(None).converse(Opening(tuple(messages)), sampling).reply()

    def _policy(self, tell: Callable[[str], object] | None) -> Policy:
        return self._engines.policy(tell) if self._engines else self._remote

    async def close(self) -> None:
        await engines.close(self._role_models | ({"policy": self._engines.fleet} if self._engines else {}))
        self.close_sandboxes()

    def close_sandboxes(self) -> None:
        self.sandbox.close()
        self._digitising.close()


def _replay(ended: Trajectory, listener: Listener) -> None:
    """Tells the listener of an episode that has ended."""
    listener.opened(Opening(ended.prompt))
    for turn in ended.turns:
        if listener.text:
            listener.text(turn.text)
        listener.turn(turn)


@dataclass(frozen=True)
class _ListeningPolicy:
    policy: Policy
    listener: Listener

    def converse(self, opening: Opening, sampling: Sampling) -> Conversation:
        conversation = self.policy.converse(opening, sampling)
        self.listener.opened(opening)
        return conversation
