"""The learner's side of SFT."""

from functools import partial

from metareason_rl.config.schema import Config
from metareason_rl.data.traces import TraceFiles
from metareason_rl.learner.loop import Loop
from metareason_rl.learner.sft import SFTLearner
from metareason_rl.runs.directory import RunDirectory
from rollouts.sampler import shuffled_index


class SFTLoop(Loop):
    learner: SFTLearner

    def __init__(self, config: Config, run: RunDirectory) -> None:
        super().__init__(config, run)
        self.learner = SFTLearner(config)
        self._traces = TraceFiles(config.sft.data, config.sft.role, config.sft.kinds)

    def take_step(self, step: int) -> None:
        start, size = self.state.get("position", 0), self.config.sft.batch_size
        traces = [self._traces[shuffled_index(start + i, len(self._traces), self.config.seed)] for i in range(size)]
        with self.timed("learn"):
            row = self.learner.step([trace.tokens(self.learner.chat) for trace in traces], step)
        self.step, self.state = step, {"position": start + size}
        if self.first:
            row = self.with_times({"problem_ids": [trace.id for trace in traces], **row})
            self.learner.background.steps.submit(partial(self.run.record, row))
