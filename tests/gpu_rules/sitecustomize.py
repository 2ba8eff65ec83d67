"""Enforces a GPU's rules on every learner that has several ranks, in whichever process a test starts it.

The test session puts this folder on PYTHONPATH. A breach is added to the file that GPU_RULE_BREACHES names, and the
test that caused it fails. Gloo has no streams, so without this a CPU would forgive both of these:

- A thread other than the training thread touches a weight or the optimiser's state, or uses the default group.
- A message goes over the default group, which is NCCL on GPUs.
"""

import functools
import importlib.machinery
import os
import sys
import threading

MESSAGES = ("broadcast_object_list", "all_gather_object", "gather_object", "scatter_object_list", "barrier")
COLLECTIVES = ("all_reduce", "broadcast", "all_gather", "all_gather_into_tensor", "reduce_scatter_tensor")


def breach(what):
    with open(os.environ["GPU_RULE_BREACHES"], "a") as file:
        file.write(what + "\n")


def guard_default_group():
    import inspect

    import torch.distributed as dist

    trainer = threading.current_thread()

    def guarded(function):
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*args, **kwargs):
            if signature.bind(*args, **kwargs).arguments.get("group") in (None, dist.group.WORLD):
                if function.__name__ in MESSAGES:
                    breach(f"a message on the default group: {function.__name__}")
                elif threading.current_thread() is not trainer:
                    breach(f"a background thread used the default group: {function.__name__}")
            return function(*args, **kwargs)

        return call

    for name in (*MESSAGES, *COLLECTIVES):
        setattr(dist, name, guarded(getattr(dist, name)))


def storage_of(tensor):
    return getattr(tensor, "_local_tensor", tensor).untyped_storage()


def guard_new_threads(live):
    import torch
    from torch.utils._pytree import tree_leaves

    class NoLiveTensors(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            for value in tree_leaves((args, kwargs)):
                if isinstance(value, torch.Tensor) and storage_of(value).data_ptr() in live:
                    breach("a background thread touched a live tensor")
            return function(*args, **kwargs or {})

    start = threading.Thread.start

    def start_guarded(thread):
        thread.run = functools.partial(run_guarded, thread.run)
        start(thread)

    def run_guarded(run):
        with NoLiveTensors():
            run()

    threading.Thread.start = start_guarded


def guard_learners(learner_class):
    import torch.distributed as dist

    build = learner_class.__init__
    live = {}  # It holds the storages, so that no copy can get the address of one that was freed.

    @functools.cache
    def start_guards():
        guard_default_group()
        guard_new_threads(live)

    def build_guarded(learner, *args, **kwargs):
        if not (dist.is_initialized() and dist.get_world_size() > 1):
            return build(learner, *args, **kwargs)
        start_guards()
        build(learner, *args, **kwargs)

        def note_live_tensors(*_):
            moments = [tensor for state in learner.optimiser.state.values() for tensor in state.values()]
            storages = map(storage_of, [*learner.weights.values(), *moments])
            live.update({storage.data_ptr(): storage for storage in storages if storage.nbytes()})

        note_live_tensors()
        learner.optimiser.register_step_post_hook(note_live_tensors)

    learner_class.__init__ = build_guarded


class AfterImport:
    """Guards the learner once its module has been imported, so that no other process pays for torch."""

    def find_spec(self, name, path=None, target=None):
        if name != "metareason_rl.learner.base_learner":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_guard(module):
            execute(module)
            guard_learners(module.Learner)

        spec.loader.exec_module = execute_and_guard
        return spec


if os.environ.get("GPU_RULE_BREACHES"):
    sys.meta_path.insert(0, AfterImport())
