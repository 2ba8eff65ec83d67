"""How the learner's ranks find each other. Torch's own store would listen on every interface, with no token."""

import os
import tempfile
import uuid
from typing import Any

import psutil
import ray
from ray.train.torch import config as ray_torch

from rollouts.engines import LOOPBACK


class Rendezvous(ray_torch.TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(ray_torch._TorchBackend):
    def on_start(self, ranks: Any, config: Rendezvous) -> None:
        """Joins the ranks in a process group. Ranks that share a node meet in a file, and talk over loopback."""
        if len({rank.metadata.node_id for rank in ranks.get_workers()}) > 1:
            ranks.execute(_choose_interface)
            return super().on_start(ranks, config)
        backend = "nccl" if ranks.get_resources_per_worker().get("GPU") else "gloo"
        ranks.execute(_join, backend, f"ranks-{uuid.uuid4().hex}", config.timeout_s)


def _choose_interface() -> None:
    """Tells Gloo which network interface reaches the other nodes.

    The background threads talk over Gloo. It would go by the host's name, which often resolves to loopback.
    """
    address = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(one.address == address for one in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)


def _join(backend: str, name: str, timeout: int) -> None:
    os.environ.update(LOOPBACK)
    ray_torch._set_torch_distributed_env_vars()
    rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    ray_torch._setup_torch_process_group(backend, rank, count, f"file://{tempfile.gettempdir()}/{name}", timeout)
