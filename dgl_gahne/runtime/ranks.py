"""The ranks of a job, and all that passes between them. One process is a world of size one."""

import gc
import os
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np
import psutil
import torch
import torch.distributed as dist
from torch import Tensor, nn

from dgl_gahne.errors import GahneError
from dgl_gahne.runtime import network


class _SumOverRanks(torch.autograd.Function):
    """Every rank's loss depends on the total, so the gradient is summed over ranks too."""

    @staticmethod
    def forward(ctx: Any, part: Tensor) -> Tensor:
        total = part.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _SumOverRanks.forward(ctx, gradient)


@dataclass
class World:
    """Tensors on the host go through gloo and tensors on a GPU through NCCL."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among the ranks of one torchrun agent, which share a host's files
    local_size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    job: str = field(default_factory=lambda: uuid.uuid4().hex)  # the same on every rank
    ends_together: bool = False
    patient_group: Any = None  # has no time-out to speak of, yet notices a dead peer at once

    @property
    def leader(self) -> int:
        """The first rank of this host."""
        return self.rank - self.local_rank

    @property
    def spans_hosts(self) -> bool:
        return self.size > self.local_size

    def wait(self) -> None:
        """Wait for all ranks, however long one of them takes to prepare or to write."""
        self.gather(None)

    def gather[T](self, value: T) -> list[T]:
        """Every rank's value, in rank order. It waits as patiently as `wait`."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value, group=self.patient_group)
        return values

    def call_on_first[T](self, function: Callable[[T], object], argument: T) -> None:
        """Only rank 0 calls it. What it raises, every rank raises, and the job ends in order."""
        error = None
        try:
            if self.rank == 0:
                function(argument)
        except Exception as raised:
            error = raised
        if first := self.gather(error)[0]:
            self.ends_together = True
            raise error or first

    def broadcast_(self, tensor: Tensor, source: int) -> None:
        if self.size > 1:
            dist.broadcast(tensor, source)

    def sum_(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def differentiable_sum(self, tensor: Tensor) -> Tensor:
        return tensor if self.size == 1 else _SumOverRanks.apply(tensor)

    def start_vote(self, *wishes: bool) -> Callable[[], list[bool]]:
        """Ask, in the background, whether any rank has each wish. Call the result for answers."""
        votes = torch.tensor(wishes, dtype=torch.int32)
        work = dist.all_reduce(votes, async_op=True) if self.size > 1 else None

        def answers() -> list[bool]:
            if work is not None:
                work.wait()
            return [count > 0 for count in votes.tolist()]

        return answers

    def concatenate(self, rows: np.ndarray) -> np.ndarray:
        """All ranks' rows in rank order; the ranks may hold different numbers of them."""
        if self.size == 1:
            return rows
        counts = torch.zeros(self.size, dtype=torch.int64)
        counts[self.rank] = len(rows)
        self.sum_(counts)
        padded = np.zeros((max(int(counts.max()), 1), *rows.shape[1:]), rows.dtype)
        padded[: len(rows)] = rows
        mine = torch.from_numpy(padded)
        parts = [torch.empty_like(mine) for _ in range(self.size)]
        dist.all_gather(parts, mine)
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)]).numpy()

    def replicate(self, module: nn.Module) -> nn.Module:
        """The module to call in training steps, so that gradients are averaged over ranks."""
        if self.size == 1:
            return module
        with warnings.catch_warnings():
            # Its successor does not exist in older versions of torch.
            warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
            return nn.parallel.DistributedDataParallel(
                module,
                device_ids=[self.device] if self.device.type == "cuda" else None,
                broadcast_buffers=False,  # every rank derives the same buffers
                gradient_as_bucket_view=True,
            )


def choose_device(wanted: str, local_rank: int, local_size: int) -> torch.device:
    gpus = 0 if wanted == "cpu" else torch.cuda.device_count()
    if gpus == 0 and wanted != "cuda":
        return torch.device("cpu")
    if local_size > gpus:
        fewer = f"Use --nproc-per-node {gpus}" if gpus else "Install a CUDA build of torch"
        raise GahneError(
            f"This host runs {local_size} rank(s) and torch sees {gpus} GPU(s); each rank needs "
            f"its own. {fewer}, or set train.device=cpu."
        )
    if not torch.cuda.is_available():  # GPUs are counted even where the driver is too old
        raise GahneError(
            f"torch sees {gpus} GPU(s) but cannot use them. Install a build of torch that fits the "
            "driver's CUDA version, or set train.device=cpu."
        )
    return torch.device("cuda", local_rank)


def launched_ranks() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return psutil.cpu_count() or 1


def _threads(wanted: int | None, local_size: int) -> int:
    # torchrun gives each of several ranks one thread, whatever the machine has.
    if wanted is None and local_size > 1 and os.environ.get("OMP_NUM_THREADS") == "1":
        return max(1, min(usable_cores(), psutil.cpu_count(logical=False) or 1) // local_size)
    return wanted or torch.get_num_threads()


def _connect_to_store(size: int) -> dist.Store:
    timeout = timedelta(minutes=30)
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return next(dist.rendezvous("env://", timeout=timeout))[0]
    # Directly, since older versions of torch prefix its keys with each host's own restart count.
    address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    return dist.TCPStore(*address, size, is_master=False, timeout=timeout)


def _agree_on_job(store: dist.Store, rank: int, size: int) -> str:
    """A name that all ranks of this attempt share, and no earlier attempt had.

    torchrun keeps its store across restarts, where dead ranks' addresses would mislead the new
    ones, and its restart count differs from host to host. So each rank asks under a fresh name.
    """
    name = uuid.uuid4().hex
    if rank > 0:
        store.set(f"gahne/asks/{rank}", name)
        job = store.get(f"gahne/answer/{name}").decode()
        store.add(f"gahne/joined/{job}", 1)
        return job
    while store.add(f"gahne/joined/{name}", 0) < size - 1:
        for other in range(1, size):
            store.set(f"gahne/answer/{store.get(f'gahne/asks/{other}').decode()}", name)
        time.sleep(0.01)
    return name


@contextmanager
def _connecting(to: str, advice: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise GahneError(f"Could not connect to {to} ({cause}). {advice}") from error


def _choose_interface(store: dist.Store, rank: int, size: int) -> None:
    """The first host may know itself only as loopback, so it goes by the others' addresses."""
    first_host = os.environ["MASTER_ADDR"]
    store.set(f"address/{rank}", network.address_towards(first_host))
    others = (store.get(f"address/{other}").decode() for other in range(size))
    network.choose_interface(chain([first_host], others))


def _leave(world: World) -> None:
    # The handle outlives the group, so no gloo thread frees this tensor. That takes the GIL,
    # which torch 2.4 holds while it waits for those threads to end.
    last_wait = dist.all_reduce(torch.zeros(1), group=world.patient_group, async_op=True)
    last_wait.wait()
    dist.destroy_process_group()
    # A group's threads end only with its last reference. One that is still freeing a tensor
    # when Python shuts down aborts the process.
    world.patient_group = None
    gc.collect()


@contextmanager
def join(
    device: str = "auto", threads: int | None = None, timeout_seconds: float = 600
) -> Iterator[World]:
    """Join the job that torchrun describes in the environment, or be a job of one."""
    size = launched_ranks()
    rank, local_rank = int(os.environ.get("RANK", 0)), int(os.environ.get("LOCAL_RANK", 0))
    local_size = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    chosen = choose_device(device, local_rank, local_size)
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    threads_before = torch.get_num_threads()
    torch.set_num_threads(_threads(threads, local_size))
    try:
        if size == 1:
            yield World(device=chosen)
            return
        # DDP imports this on first use, and its default arguments would keep the group for ever.
        import_module("torch.distributed.nn")
        with _connecting(
            f"the first host, {os.environ.get('MASTER_ADDR')}",
            "Give each torchrun a --local-addr at which the other hosts reach it.",
        ):
            store = _connect_to_store(size)
        job = _agree_on_job(store, rank, size)
        store.set(f"{job}/device/{rank}", chosen.type)
        if (first := store.get(f"{job}/device/0").decode()) != chosen.type:
            raise GahneError(
                f"Rank 0 trains on {first} and rank {rank} on {chosen.type}. Check that every host "
                "sees its GPUs, or set train.device=cpu."
            )
        store = dist.PrefixStore(job, store)
        world = World(rank, size, local_rank, local_size, chosen, job)
        if world.spans_hosts:
            _choose_interface(store, rank, size)
        with _connecting(
            "the other ranks",
            f"Set {network.INTERFACE_VARIABLE} on each host to the interface that joins the hosts, "
            "and let its ports through any firewall.",
        ):
            dist.init_process_group(
                "cpu:gloo,cuda:nccl" if chosen.type == "cuda" else "gloo",
                store=store,
                rank=rank,
                world_size=size,
                timeout=timedelta(seconds=timeout_seconds),
            )
            world.patient_group = dist.new_group(backend="gloo", timeout=timedelta(days=7))
        try:
            yield world
            world.ends_together = True
        finally:
            # Not after one rank's error: its message must be out before the others lose it.
            if world.ends_together:
                _leave(world)
    finally:
        torch.set_num_threads(threads_before)
