"""Exact embeddings over all neighbours: one layer at a time, a chunk of nodes at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dgl_gahne.graph.prepared import NodeVectors
from dgl_gahne.inference.other_types import NearestMeans
from dgl_gahne.models.base import STRUCTURE, TABLE, Model, ModelSpec, RowOwners, Tensors
from dgl_gahne.models.network import Network
from dgl_gahne.ops.indices import starts_of
from dgl_gahne.runtime.devices import place
from dgl_gahne.runtime.memory import keeping_freed_memory
from dgl_gahne.runtime.transfer import to_device
from dgl_gahne.sampling.batch import Inputs, Layout, Operators
from dgl_gahne.sampling.sampler import Sampler
from dgl_gahne.storage import cache, files
from dgl_gahne.storage.tensor_file import restore
from dgl_gahne.tasks.base import Task

PRIVATE_TABLE_BYTES = 1 << 30  # larger tables are files, whose pages the system can evict
_KEEP_OPERATORS_UP_TO_EDGES = 4_000_000


@dataclass
class NetworkModel(Model):
    """A network on one graph, with its task and its learned rows."""

    spec: ModelSpec
    network: Network
    task: Task
    sampler: Sampler
    table: Tensor  # [rows, a width], outside the network so that DDP never exchanges it whole
    structure: Tensor | None = None  # [nodes, a width], which training leaves as it is

    def __post_init__(self) -> None:
        self.graph = self.sampler.graph
        self.module = nn.ModuleDict({"network": self.network, "head": self.task.head})

    def tensors(self) -> Tensors:
        return self.weights() | ({} if self.structure is None else {STRUCTURE: self.structure})

    def weights(self) -> Tensors:
        return {**self.module.state_dict(), TABLE: self.table}

    def row_owners(self) -> RowOwners:
        return self.sampler.learned.owners()

    def load(self, tensors: Tensors, rows: np.ndarray | None) -> None:
        """A new node's rows stay zero, like those of any node that training never reached."""
        table = tensors[TABLE]
        if rows is not None:
            table = table.new_zeros(len(rows), table.shape[1])
            table.numpy()[rows >= 0] = tensors[TABLE].numpy()[rows[rows >= 0]]
        restore(self.module.state_dict(), tensors)
        self.table = place(table, self.network.device)

    @keeping_freed_memory()
    def embed(self, types: Sequence[int], batch_size: int) -> NodeVectors:
        return Inference(self, self.graph.of_type(*types), batch_size).run(once=True)


class Inference:
    """Embeds `nodes` (sorted global numbers), computing only what they depend on.

    Ranks take the chunks in turn and write into tables that the ranks of a host share. It can be
    run again after the weights have changed.
    """

    def __init__(self, model: NetworkModel, nodes: np.ndarray, batch_size: int) -> None:
        self._model, self._sampler, self._world = model, model.sampler, model.task.world
        graph, sampler, depth = model.graph, model.sampler, model.network.depth
        trained, typed = model.task.node_types, graph.by_type(nodes)
        if model.network.embeds_all_types or sum(len(typed[t]) for t in trained) == len(nodes):
            self._fields = sampler.receptive_field(nodes, depth)
        else:  # a step after the network's last gives the other types means of its embeddings
            self._fields = [*sampler.receptive_field(graph.of_type(*trained), depth), nodes]
        self._others = NearestMeans(graph, trained)
        self._chunks = [list(sampler.graph.chunks(field, batch_size)) for field in self._fields]
        self._tables: dict[int, list[Tensor]] = {}
        self._operators: dict[int, list[Any]] = {}

    @torch.no_grad()
    def run(self, once: bool = False) -> NodeVectors:
        """The vectors, on every rank. They are valid until the next run.

        With `once`, the inputs' pages are let go as soon as they are read, to lower the peak.
        """
        network, world = self._model.network, self._world
        self._model.module.eval()
        world.wait()  # no rank is still reading the last result
        state: Sequence[Tensor] = [self._model.table]
        for layer, chunks in enumerate(self._chunks):
            tables = self._tables_of(layer)
            starts = starts_of([len(chunk) for chunk in chunks])
            mine = range(world.rank, len(chunks), world.size)
            for index, operators in zip(mine, self._my_operators(layer, state[0]), strict=True):
                computed = self._compute(layer, operators, state)
                if layer == network.depth - 1:
                    skip = to_device(self._sampler.skip_inputs(chunks[index]), world.device)
                    computed = [self._model.task.finish(network.fuse(computed, skip))]
                for table, rows in zip(tables, computed, strict=True):
                    table[starts[index] : starts[index + 1]] = rows
                if layer == 0 and once:
                    files.release_mapped()
            self._share(tables, starts)
            state = place(tables, world.device) if layer < network.depth - 1 else tables
        if once:
            files.release_mapped()
        return NodeVectors(self._model.graph, self._fields[-1], state[0].numpy())

    def _compute(self, layer: int, operators: Any, state: Sequence[Tensor]) -> Sequence[Tensor]:
        network = self._model.network
        if layer == 0:
            return network.first_layer(operators, state[0])
        if layer == network.depth:
            return [operators @ state[0]]
        layout, block = operators
        return network.later_layer(layer, layout, block, state)

    def _my_operators(self, layer: int, read: Tensor) -> Iterator[Any] | list[Any]:
        if layer in self._operators and read.is_cpu:
            return self._operators[layer]
        chunks = self._chunks[layer][self._world.rank :: self._world.size]
        if layer == 0:
            operators: Iterator[Any] = (self._inputs(chunk, read.device) for chunk in chunks)
        elif layer == self._model.network.depth:
            operators = map(self._others.means, chunks)
        else:
            operators = self._later_operators(chunks, self._fields[layer - 1], read.device)
        if self._sampler.graph.num_edges > _KEEP_OPERATORS_UP_TO_EDGES or not read.is_cpu:
            return operators
        return self._operators.setdefault(layer, list(operators))

    def _inputs(self, chunk: np.ndarray, table_device: torch.device) -> Inputs:
        inputs = self._sampler.inputs(chunk, None)
        layout, fixed = to_device((inputs.layout, inputs.fixed), self._world.device)
        return Inputs(layout, fixed, to_device(inputs.learned, table_device))

    def _later_operators(
        self, chunks: list[np.ndarray], computed: np.ndarray, table_device: torch.device
    ) -> Iterator[tuple[Layout, Operators]]:
        position = None
        if len(computed) < self._sampler.graph.num_nodes:
            position = np.empty(self._sampler.graph.num_nodes, np.int32)
            position[computed] = np.arange(len(computed))
        for chunk in chunks:
            layout, block = self._sampler.layer(chunk, None)
            if position is not None:
                for matrix in block.readers():
                    matrix.renumber(position)
            yield to_device(layout, self._world.device), to_device(block, table_device)

    def _tables_of(self, layer: int) -> list[Tensor]:
        """A layer's state, such as Z and Z_w, or from the last layer on the embeddings."""
        spec, embeds = self._model.spec, layer >= self._model.network.depth - 1
        # A layer reads only the one before, and fields shrink, so layers two apart share tables.
        key = -layer - 1 if embeds else layer % 2
        rows = len(self._fields[layer])
        if key not in self._tables:
            count = 1 if embeds else self._model.network.state_tables(spec.schema, spec.config)
            width = spec.config.hidden if embeds else self._model.network.width
            self._tables[key] = list(self._allocate(key, (count, rows, width)))
        return [table[:rows] for table in self._tables[key]]

    def _allocate(self, key: int, shape: tuple[int, int, int]) -> Tensor:
        world = self._world
        folder = self._sampler.graph.folder
        folder = folder if cache.is_writable(folder) else Path(gettempdir())
        path = folder / f"scratch-{world.job}-{world.leader}-{key}.npy"
        in_file = world.local_size > 1 or 4 * np.prod(shape) > PRIVATE_TABLE_BYTES
        table = np.empty(0)
        try:
            if world.local_rank == 0:
                create = files.create_array if in_file else lambda _, *kind: np.empty(*kind)
                table = create(path, shape, np.float32)
            paths = world.gather(path)
            if world.local_rank > 0:
                table = np.load(paths[world.leader], mmap_mode="r+")
            world.wait()
        finally:
            path.unlink(missing_ok=True)  # the maps outlive the name, so a kill leaves nothing
        return torch.from_numpy(table)

    def _share(self, tables: list[Tensor], starts: list[int]) -> None:
        """Return once every chunk is in every host's tables."""
        world = self._world
        leaders = world.gather(world.leader)
        if not world.spans_hosts:
            return
        for index in range(len(starts) - 1):
            owner = index % world.size
            writes = world.local_rank == 0 and leaders[owner] != world.leader
            for table in tables:
                rows = table[starts[index] : starts[index + 1]]
                in_place = writes or owner == world.rank
                world.broadcast_(rows if in_place else torch.empty_like(rows), owner)
        world.wait()
