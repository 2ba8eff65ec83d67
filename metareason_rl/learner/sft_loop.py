"""The learner's side of SFT."""

from functools import partial

from metareason_rl.data.traces import TraceFiles
from metareason_rl.learner.base_loop import Loop
from metareason_rl.learner.sft import SFTLearner
from metareason_rl.learner.specs import SFTSpec
from metareason_rl.runs.directory import RunDirectory
from rollouts.sampler import shuffled_index


class SFTLoop(Loop):
    learner: SFTLearner

    def __init__(self, spec: SFTSpec, run: RunDirectory) -> None:
        super().__init__(run)
        self.spec = spec
        self.learner = SFTLearner(spec)
        self._traces = TraceFiles(spec.trace_files, spec.sft.role, spec.sft.kinds)

    def take_step(self, step: int) -> None:
        start, size = self.state.get("position", 0), self.spec.sft.batch_size
        traces = [self._traces[shuffled_index(start + i, len(self._traces), self.spec.seed)] for i in range(size)]
        with self.timed("learn"):
            row = self.learner.step([trace.tokens(self.learner.chat) for trace in traces], step)
        self.step, self.state = step, {"position": start + size}
        if self.first:
            row = self.with_times({"problem_ids": [trace.id for trace in traces], **row})
            self.learner.background.steps.submit(partial(self.run.record, row))
