"""Keeps a job and the program that calls it out of each other's torch settings."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def own_torch_state() -> Iterator[None]:
    """A job gets the defaults that the command has. The caller gets back all that it had."""
    with ExitStack() as stack:
        # A job seeds every device's generator, also when it computes on the CPU.
        gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
        stack.enter_context(torch.random.fork_rng(devices=list(gpus), device_type="cuda"))
        if gpus:
            stack.callback(torch.cuda.set_device, torch.cuda.current_device())
            stack.enter_context(torch.autocast("cuda", enabled=False))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":  # the context slows every operator
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        yield
