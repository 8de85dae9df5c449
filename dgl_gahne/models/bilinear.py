"""The link model: rows spread over the graph, under a bilinear score. See docs/links.md."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import nn

from dgl_gahne.config.schema import Config, LinkConfig
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.link_scores import widened
from dgl_gahne.graph.prepared import NodeVectors, PreparedGraph
from dgl_gahne.inputs.community import community_columns
from dgl_gahne.inputs.fold_in import (
    DIRECTIONS,
    Evidence,
    FoldIn,
    Neighbours,
    count_links,
    link_kinds,
    popularity,
)
from dgl_gahne.inputs.structure import ROW_LENGTH, structure_of
from dgl_gahne.models.base import TABLE, Method, Model, ModelSpec, RowOwners, Tensors
from dgl_gahne.models.bilinear_defaults import for_bilinear, left_unspread
from dgl_gahne.nn.spread import SpreadInputs, SpreadRows
from dgl_gahne.ops.sparse import Sparse, as_tensor
from dgl_gahne.runtime.transfer import map_tensors
from dgl_gahne.storage.tensor_file import restore

_ROW_DEVIATION, _RELATION_DEVIATION = 0.1, 0.3
_SPREAD_DEVIATION = 0.17  # larger, since spreading shrinks the rows
_ENOUGH_EXAMPLES, _MOST_HALVES = 5000, 8
_WARM_SHARE = 0.5
_MOST_WAVES = 4  # of new nodes that reach a known one only through other new nodes


def community_width(config: Config) -> int:
    """About an eighth of the columns, which leaves an even number."""
    hidden = config.model.hidden
    return 2 * (hidden // 16) + hidden % 2 if config.link.community and hidden >= 16 else 0


def _operator(graph: PreparedGraph, link: LinkConfig) -> Sparse:
    """(D + τ)^-½ A (D + τ)^-½, where τ is the mean degree (Qin and Rohe 2013).

    Without τ, a node with one or two edges would pass on its noise at full strength.
    """
    spread, degrees = [], np.zeros(graph.num_nodes, np.float32)
    left_out = left_unspread(graph.schema, link.not_spread)
    for etype, edges in zip(graph.schema.etypes, graph.adjacency, strict=True):
        if graph.schema.relation_of[etype.channel] not in left_out:
            spread.append((etype, edges))
            degrees[slice(*graph.offsets[etype.dst : etype.dst + 2])] += edges.degree
    degrees += degrees.sum(dtype=float) / max(np.count_nonzero(degrees), 1)
    scale, entries = degrees.clip(1e-30) ** -0.5, []
    for etype, edges in spread:
        rows = np.repeat(graph.of_type(etype.dst), np.diff(edges.indptr))
        columns = edges.sources + int(graph.offsets[etype.src])
        weights = 1 if edges.weights is None else edges.weights
        entries.append((rows, columns, scale[rows] * weights * scale[columns]))
    return Sparse.from_entries(entries, graph.num_nodes)


class Bilinear(Method, Model):
    """Training sees a vector's outer columns. `finish` adds the community in the middle, and fits
    what embeds new nodes. From then on the vectors are stored, not computed.
    """

    title, has_task = "the bilinear link model", True
    only_task, fit_by, trained_rows = "link", "lists", "network.rows"
    added_merits = ("ndcg@10",)  # MRR, which hubs decide, can peak long before the lists do

    def __init__(self, spec: ModelSpec, task: Any, module: Any = None) -> None:
        """`module` is that of a model on the same nodes, whose parameters this one shares."""
        graph, config, middle = task.graph, task.config, community_width(task.config)
        self.spec, self.task, self.graph = spec, task, graph
        if module is None:
            torch.manual_seed(config.train.seed)
            width = spec.config.hidden - middle
            network = SpreadRows(graph.num_nodes, graph.widths, width, config.link.hops, middle)
            module = nn.ModuleDict({"network": network, "head": task.build_head(width)})
        self.module = module.to(task.world.device)
        self.network: SpreadRows = module["network"]
        task.head = module["head"]
        # Rows that are spread could hardly learn that some nodes are only ever sources.
        self._directed = [channel.direction != "both" for channel in graph.schema.channels]
        self.outer = 1 + (any(self._directed) and config.link.hops > 0 and spec.config.hidden >= 8)
        self._kinds = link_kinds(graph.schema, spec.config.hidden // 16)
        self.fixed = self.outer + self._kinds.shape[1] - len(DIRECTIONS)  # columns at each end
        self._finished: dict[str, np.ndarray] = {}

    @classmethod
    def defaults(cls, config: Config, graph: PreparedGraph) -> dict[str, Any]:
        return for_bilinear(config, graph)

    @classmethod
    def resolve(cls, config: Config, graph: PreparedGraph) -> Config:
        if config.model.hidden < 4:
            raise GahneError("model.hidden: the bilinear model needs 4 or more columns.")
        if not config.link.asymmetric:
            raise GahneError(
                "link.asymmetric: only a network can do without. Set model.name=gahne."
            )
        return config

    @classmethod
    def describe(cls, config: Config) -> str:
        line, left_out = (
            f"{cls.title}, spread over {config.link.hops} hop(s)",
            config.link.not_spread,
        )
        return f"{line} of all but {len(left_out)} relation(s)" if left_out else line

    @classmethod
    def untrained(cls, spec: ModelSpec, task: Any) -> "Bilinear":
        model = cls(spec, task)
        model._start(from_structure=task.config.train.start_from is None)
        return model

    @classmethod
    def moved(cls, model: "Bilinear", task: Any) -> "Bilinear":
        """The same parameters, for a task on a graph of the same nodes."""
        return cls(model.spec, task, model.module)

    @torch.no_grad()
    def _start(self, from_structure: bool) -> None:
        """Spread rows start alike within a community, and their relations as a dot product.
        Otherwise the ends of an edge need not be alike, and all starts at random.
        """
        rows, head = self.network.rows, self.task.head
        if not self.network.hops:
            for weights in (head.weight, head.cross):
                weights.copy_(_RELATION_DEVIATION * torch.randn(weights.shape))
            rows.copy_(_ROW_DEVIATION * torch.randn(rows.shape))
        elif from_structure:
            scale = _SPREAD_DEVIATION * rows.shape[1] ** 0.5 / ROW_LENGTH
            rows.copy_(structure_of(self.graph, rows.shape[1])).mul_(scale)
            rows.add_(torch.randn(rows.shape).to(rows), alpha=_SPREAD_DEVIATION / 10)  # parts twins
        rows.mul_(torch.from_numpy(self.graph.has_edges())[:, None].to(rows))
        # At first each end adds its popularity to the score.
        for weights in (head.weight, head.cross):
            weights[:, : self.fixed] = weights[:, -self.fixed :] = 0
        head.cross[:, [0, -1]] = 1
        if self.outer > 1:
            head.cross[:, 1] = torch.tensor(self._directed)
            head.cross[:, -2] = -head.cross[:, 1]

    @torch.no_grad()
    def loosen(self) -> None:
        """Rows that fit the old edges closely hardly take in new ones (Ash and Adams 2020)."""
        for weights in self.network.parameters() if self.network.hops else ():
            weights.mul_(_WARM_SHARE)

    @cached_property
    def linked(self) -> list[Any]:
        """For each edge type, as `PreparedGraph.linked`."""
        return list(map(self.graph.linked, range(len(self.graph.adjacency))))

    def _popularity(self) -> np.ndarray:
        """[nodes, fixed]: the outer columns, and then the links to each of some types."""
        graph = self.graph
        counts = np.zeros((graph.num_nodes, self._kinds.shape[1]), np.float32)
        for etype, linked, kinds in zip(graph.schema.etypes, self.linked, self._kinds, strict=True):
            counts[slice(*graph.offsets[etype.dst : etype.dst + 2])] += count_links(linked, kinds)
        return popularity(counts, self.outer)

    @cached_property
    def inputs(self) -> SpreadInputs:
        graph, device = self.graph, self.task.world.device
        fixed = (
            _operator(graph, self.task.config.link) if self.network.hops else None,
            torch.from_numpy(self._popularity()),
        )
        features = {
            t: (int(graph.offsets[t]), as_tensor(space.table[: graph.counts[t]]))
            for t, space in graph.spaces.items()
        }
        return SpreadInputs(*map_tensors(fixed, lambda tensor: tensor.to(device)), features)

    def weights(self) -> Tensors:
        return dict(self.module.state_dict())

    def tensors(self) -> Tensors:
        return self.weights() | {name: as_tensor(array) for name, array in self._finished.items()}

    def row_owners(self) -> RowOwners:
        return [(-1, t, np.arange(count)) for t, count in enumerate(self.graph.counts)]

    def _evidence(self, node_type: int, vectors: np.ndarray, known: np.ndarray) -> Evidence:
        """Of a type's nodes, from their `known` neighbours."""
        graph, schema = self.graph, self.graph.schema
        tables, counted = (np.split(each, graph.offsets[1:-1]) for each in (vectors, known))

        def parts() -> Iterator[Neighbours]:
            for number, etype in enumerate(schema.etypes):
                if etype.dst == node_type:
                    linked = self.linked[number]
                    if not counted[etype.src].all():
                        linked = linked @ scipy.sparse.diags(counted[etype.src].astype(np.float32))
                    asking = self._finished["asking"][number]
                    yield linked, tables[etype.src], asking, self._kinds[number]

        features = np.zeros((graph.counts[node_type], 0), np.float32)
        if space := graph.spaces.get(node_type):
            theta = self.network.projections[str(node_type)].detach().cpu().numpy()
            chunks = np.array_split(space.table[: len(features)], 1 + len(features) // (1 << 14))
            features = np.concatenate([chunk @ theta for chunk in chunks])
        return Evidence.of(features, vectors.shape[1], self._kinds.shape[1], parts())

    def _fit_fold_in(self, node_type: int, vectors: np.ndarray, whole: Evidence) -> FoldIn:
        """A type of few nodes has too few examples for a regression on so many columns. So its
        nodes are also taken with random halves of their neighbours.
        """
        own = np.split(vectors, self.graph.offsets[1:-1])[node_type]
        random = np.random.default_rng(self.task.config.train.seed)
        copies = min(_ENOUGH_EXAMPLES // max(len(own), 1), _MOST_HALVES)
        halves = (random.random(len(vectors)) < 0.5 for _ in range(copies))
        seen = [whole, *(self._evidence(node_type, vectors, half) for half in halves)]
        if copies:
            arrays = zip(*((e.means, e.counts, e.features) for e in seen), strict=True)
            whole, own = Evidence(*map(np.concatenate, arrays)), np.tile(own, (len(seen), 1))
        return FoldIn.fit(whole, own)

    def finish(self) -> None:
        graph, trained = self.graph, self.network(self.inputs).cpu()
        del self.inputs
        middle = np.zeros((len(trained), 0), np.float32)
        if self.network.basis.numel():
            inner = slice(self.fixed, -self.fixed)
            middle = community_columns(graph, trained[:, inner], self.network.basis[inner])
        vectors, residuals = widened(trained.numpy(), middle), []
        # With which the neighbours along each edge type ask. Their community passes as it is.
        opposite = list(map(graph.schema.opposite, range(len(graph.adjacency))))
        asking = self.task.head.matrices().detach().cpu().numpy()[opposite]
        passing = np.zeros((len(asking), 2, middle.shape[1]), np.float32)
        passing[:, 0] = 1
        self._finished = {TABLE: vectors, "asking": widened(asking, passing)}
        self._finished |= {"outer": np.array([self.outer]), "kinds": self._kinds}
        linked = np.split(graph.has_edges(), graph.offsets[1:-1])
        for t, own in enumerate(np.split(vectors, graph.offsets[1:-1])):
            evidence = self._evidence(t, vectors, np.ones(len(vectors), bool))
            fold_in = self._fit_fold_in(t, vectors, evidence)
            predicted = fold_in.predict(evidence, self.outer)
            own[~linked[t]] = predicted[~linked[t]]  # training has told nothing about these
            residuals.append(own - predicted)
            self._finished |= {f"linked/{t}": fold_in.linked, f"alone/{t}": fold_in.alone}
        self._finished["residuals"] = np.concatenate(residuals)

    def _folded_in(self, rows: np.ndarray) -> np.ndarray:
        """Each node from its known neighbours, or with none from the new ones that have some."""
        stored, known = self._finished, rows >= 0
        sources, waiting = stored[TABLE][rows], np.ones(len(rows), bool)
        result = stored["residuals"][rows] * known[:, None]
        residuals = result.copy()
        for _ in range(_MOST_WAVES):
            vectors, links = [], []
            for t in range(len(self.graph.counts)):
                evidence = self._evidence(t, sources, known)
                vectors.append(
                    FoldIn(stored[f"linked/{t}"], stored[f"alone/{t}"]).predict(
                        evidence, self.outer
                    )
                )
                links.append(evidence.links)
            result[waiting] = np.concatenate(vectors)[waiting] + residuals[waiting]
            placed = ~known & (np.concatenate(links) > 0)
            sources[placed], known = result[placed], known | placed
            waiting = ~known & self.graph.has_edges()
            if not (placed.any() and waiting.any()):
                break
        return result

    def load(self, tensors: Tensors, rows: np.ndarray | None) -> None:
        weights = self.weights()
        self._finished = {name: t.numpy() for name, t in tensors.items() if name not in weights}
        del weights[self.trained_rows]  # which only more training would read
        restore(weights, tensors)
        if rows is not None:
            self._finished[TABLE] = self._folded_in(rows)

    def embed(self, types: Sequence[int], batch_size: int) -> NodeVectors:
        vectors = (
            self._finished[TABLE] if self._finished else self.network(self.inputs).cpu().numpy()
        )
        return NodeVectors(self.graph, self.graph.of_type(*range(len(self.graph.counts))), vectors)
