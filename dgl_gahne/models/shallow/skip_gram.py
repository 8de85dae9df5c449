"""DeepWalk, node2vec and metapath2vec: gensim's skip-gram, on three kinds of walk."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from dgl_gahne.config.schema import Config
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.models.shallow.corpus import Corpus
from dgl_gahne.models.shallow.edges import walkable_etypes
from dgl_gahne.models.shallow.method import import_gensim
from dgl_gahne.models.shallow.walk_method import Learner, WalkMethod
from dgl_gahne.models.shallow.walkers import Walks
from dgl_gahne.sampling.metapaths import check_metapaths


class SkipGram:
    """gensim's skip-gram, with its tables as tensors that a checkpoint can hold."""

    def __init__(self, config: Config, visits: np.ndarray) -> None:
        self._model = model = import_gensim().Word2Vec(
            vector_size=config.model.hidden,
            window=config.walks.window,
            negative=config.walks.negatives,
            sg=1,
            min_count=0,
            sorted_vocab=0,  # so that a node's number is its row
            seed=config.train.seed % 2**32,
            workers=torch.get_num_threads(),
        )
        model.lifecycle_events = None  # or every step would add to a log in memory
        model.build_vocab_from_freq(dict(enumerate(visits.tolist())))
        # torch starts a table on a cache line and NumPy does not, which costs gensim 5%.
        vectors, contexts = torch.tensor(model.wv.vectors), torch.zeros(model.syn1neg.shape)
        model.wv.vectors, model.syn1neg = vectors.numpy(), contexts.numpy()
        self.state = {"vectors": vectors, "contexts": contexts}

    def learn(self, walks: Walks, rates: Sequence[float], seed: int) -> None:
        self._model.random.seed(seed)
        self._model.min_alpha_yet_reached = rates[0]  # or rounding could pass for a rising rate
        self._model.train(
            walks.nodes.tolist(),  # gensim passes over -1, which is not in its vocabulary
            total_examples=len(walks.nodes),
            epochs=1,
            start_alpha=rates[0],
            end_alpha=rates[1],
        )


class DeepWalk(WalkMethod):
    """Perozzi et al. 2014, with negative sampling."""

    title = "DeepWalk"

    @classmethod
    def resolve(cls, config: Config, graph: PreparedGraph) -> Config:
        import_gensim()
        return super().resolve(config, graph)

    def learner(self, corpus: Corpus) -> Learner:
        corpus.refills = True  # or a graph of short paths would give too few pairs to learn from
        return SkipGram(self.config, corpus.visits())


class Node2Vec(DeepWalk):
    """Grover and Leskovec 2016."""

    title, biased = "node2vec", True


class Metapath2Vec(DeepWalk):
    """Dong et al. 2017. The walks of all meta-paths train one table."""

    title = "metapath2vec"

    @classmethod
    def routes(cls, config: Config, graph: PreparedGraph) -> list[list[list[int]]]:
        schema, paths = graph.schema, config.model.metapaths
        etypes: dict[tuple[str, str], list[int]] = {}
        for number in walkable_etypes(schema):
            etype = schema.etypes[number]
            ends = schema.node_types[etype.dst], schema.node_types[etype.src]
            etypes.setdefault(ends, []).append(number)
        if not paths:
            examples = ", ".join(f"[{own}, {other}, {own}]" for own, other in list(etypes)[:3])
            raise GahneError(
                "metapath2vec needs model.metapaths: paths of node types that end where they "
                f"start, such as [{examples}]."
            )
        for path in paths:
            if len(path) < 2 or path[0] != path[-1]:
                raise GahneError(
                    f"model.metapaths: [{', '.join(path)}] must lead back to the type that it "
                    "starts from, since a walk repeats it."
                )
        check_metapaths(schema, paths, [path[0] for path in paths])
        return [[etypes[ends] for ends in pairwise(path)] for path in paths]

    @classmethod
    def describe(cls, config: Config) -> str:
        paths = ", ".join("-".join(path) for path in config.model.metapaths)
        return f"{super().describe(config)}, along {paths}"
