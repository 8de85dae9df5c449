"""Each `model.name` other than `gahne`, and the answers that differ between models."""

from dgl_gahne.config.model import ModelConfig
from dgl_gahne.config.schema import Config
from dgl_gahne.graph.schema import Schema
from dgl_gahne.models.baseline import Baseline
from dgl_gahne.models.baselines.dhne import Dhne
from dgl_gahne.models.baselines.gat import Gat
from dgl_gahne.models.baselines.gcn import Gcn
from dgl_gahne.models.baselines.han import Han
from dgl_gahne.models.baselines.rgcn import Rgcn

BASELINES: dict[str, type[Baseline]] = {
    "gcn": Gcn,
    "gat": Gat,
    "han": Han,
    "dhne": Dhne,
    "rgcn": Rgcn,
}


def state_tables(schema: Schema, config: ModelConfig) -> int:
    """How many [nodes, hidden] a layer hands to the next. GAHNE's are Z and Z_w."""
    baseline = BASELINES.get(config.name)
    return baseline.state_tables(schema, config) if baseline else 2


def learned_width(config: ModelConfig) -> int:
    """Of a row of the learned table."""
    twice = config.name == "gahne" and config.branches == "whole_twice"
    return config.hidden * (2 if twice else 1)


def embeds_all_types(config: ModelConfig) -> bool:
    baseline = BASELINES.get(config.name)
    return baseline is None or baseline.embeds_all_types


def caches_first_hop(config: Config) -> bool:
    baseline = BASELINES.get(config.model.name)
    can = baseline is None or baseline.sampler.reads_cached_first_hop
    return can and config.sampling.first_hop == "exact"
