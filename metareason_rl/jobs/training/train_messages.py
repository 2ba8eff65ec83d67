"""What a training run tells the user as it starts and when it has finished."""

import shlex

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.bad_rows import skipped_rows
from metareason_rl.jobs.checks import preflight
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.evaluation import shown
from metareason_rl.tracking import where_to_look


def announce_plan(config: Config, run: RunDirectory, plan: preflight.Plan) -> None:
    rollout, settings, data, engine = config.rollout, config.train, config.data, plan.engine.kind
    trained = f"LoRA of rank {config.model.lora.rank}" if config.model.lora else "full weights"
    say(f"model     {config.model.name}, {trained}, {config.model.dtype}")
    say(f"learner   {plan.learner_path}")
    say(f"data      {len(plan.problems)} problems from {data.described('train') or 'the generator'}")
    origin = data.described("eval") or data.described("train") or "the generator"
    say(f"held-out  {len(plan.eval_set.problems)} problems from {origin}")
    if seen := run.read("run")["trained_on"]:
        say(f"warning: {seen} of them are trained on, here or in the model's SFT. Give data.eval other problems.")
    say(f"reward    {' + '.join(f'{term.weight:g} × {term.name}' for term in config.rewards) or 'none'}")
    if settings.distillation and config.teacher:
        say(f"teacher   {config.teacher.model}, with a weight of {settings.distillation:g}")
    if settings.loss in ("gspo", "cispo", "sapo") and settings.minibatches == 1:
        like = "dapo" if settings.loss == "cispo" else "grpo"
        say(f"warning: with one update a batch, {settings.loss} has the gradient of {like}. Set train.minibatches.")
    say(
        f"plan      {settings.max_steps} steps of {settings.batch_size} problems × {rollout.group_size} episodes; "
        f"{rollout.workers} × {engine} engine, {settings.workers} × learner, staleness {rollout.max_staleness}"
    )
    say(f"run       {run.path}")


def print_results(config: Config, run: RunDirectory, plan: preflight.Plan) -> None:
    summary, seen = run.read("summary"), run.read("run")["trained_on"]
    problems = f"evaluation problems, of which {seen} were trained on" if seen else "held-out problems"
    print(f"Finished {summary['step']} steps. On {len(plan.eval_set.problems)} {problems}:")
    keys = ["accuracy", *plan.task.headline, *(["tool_gain"] if "eval/tool_gain" in summary else [])]
    for key in [f"{name}/accuracy" for name in plan.eval_set.sets] or keys:
        before, after = (shown(summary.get(f"eval/{key}{when}")) for when in ("_before", ""))
        print(f"  {key.replace('tool_', 'tool '):<13} {before} -> {after}")
    for what, problems_read in (("training", plan.problems), ("evaluation", plan.eval_set.problems)):
        if skipped := skipped_rows(problems_read):
            print(f"Skipped         {skipped} bad rows of the {what} data")
    print(f"Model           {run.final}")
    if summary.get("best_step", summary["step"]) != summary["step"]:
        print(f"Best            {summary['best_checkpoint']}, with {shown(summary['best_accuracy'])}")
    print(f"Curves, traces  {where_to_look(config)}")
    longer = f"output_dir={shlex.quote(str(run.path))} train.max_steps={2 * summary['step']}"
    print(f"Evaluate        metareason eval model.name={shlex.quote(str(run.final))}")
    print(f"Train longer    metareason train {longer}")
