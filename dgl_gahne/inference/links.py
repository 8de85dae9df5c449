"""What `gahne links` needs beside the embeddings."""

from pathlib import Path

import numpy as np
from torch import Tensor

from dgl_gahne.config.schema import LinkConfig
from dgl_gahne.data.link_split import predicted_relations
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.storage.link_file import ScoredRelation, write_relations


def write_links(graph: PreparedGraph, weights: Tensor, config: LinkConfig, path: Path) -> None:
    """Held-out edges are known too: they are not missing from the user's data."""
    graph, relations = graph.whole or graph, []
    for number in predicted_relations(graph.schema, config):
        given = graph.relation(number)
        parts = [given, *(edges.of(number, given) for edges in graph.held_out.values())]
        edges = np.concatenate([[part.src, part.dst] for part in parts], axis=1, dtype=np.int32)
        names = given.src_type, given.name, given.dst_type
        directed = graph.schema.channels[number].direction != "both"
        own = weights[number].detach().cpu().numpy()
        if len(given.src):  # or its weights were never trained
            relations.append(ScoredRelation(names, directed, own, edges))
    write_relations(path, relations)
