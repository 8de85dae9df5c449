"""The parts of GAHNE that the paper's ablations leave out."""

import torch
from torch import Tensor

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.errors import GahneError, suggest
from dgl_gahne.graph.schema import Schema
from dgl_gahne.sampling.batch import Layout


def channel_number(schema: Schema, name: str) -> int:
    found = [t for t, c in enumerate(schema.channels) if name in (c.relation, str(c))]
    if not found:
        relations = list(dict.fromkeys(channel.relation for channel in schema.channels))
        raise GahneError(f"model.channel: there is no channel '{name}'. {suggest(name, relations)}")
    if len(found) > 1:
        names = ", ".join(f"'{schema.channels[t]}'" for t in found)
        raise GahneError(f"model.channel: '{name}' fits several channels. Choose from {names}.")
    return found[0]


class Ablation:
    """Sets what is left out to zero.

    Its weights then get a gradient of zero rather than none, which DDP would wait for.
    """

    def __init__(self, schema: Schema, config: ModelConfig) -> None:
        self._only = None if config.channel is None else channel_number(schema, config.channel)
        self._has_whole = config.branches != "channels"

    def __call__(self, layout: Layout, channels: Tensor, whole: Tensor) -> tuple[Tensor, Tensor]:
        if self._only is not None:
            numbers = torch.arange(len(layout.channel_sizes), device=channels.device)
            channels = layout.scaled(channels, numbers == self._only)
        return channels, whole if self._has_whole else whole * 0
