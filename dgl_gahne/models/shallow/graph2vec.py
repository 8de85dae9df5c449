"""graph2vec (Narayanan et al. 2017): a graph's vector learns to predict its subgraphs."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
import torch

from dgl_gahne.config.schema import Config
from dgl_gahne.config.sources import CollectionSection
from dgl_gahne.data.collection import GRAPH, NODE
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.prepared import PreparedGraph
from dgl_gahne.models.base import TABLE, Tensors
from dgl_gahne.models.shallow.method import RunSteps, ShallowMethod, import_gensim
from dgl_gahne.models.shallow.subgraphs import Documents, find_vocabulary
from dgl_gahne.ops.indices import derived_seed
from dgl_gahne.runtime import memory
from dgl_gahne.runtime.console import Progress, say

_AUTO_WORDS = 30_000_000  # over all passes
_FEWEST_PASSES, _MOST_PASSES = 10, 50
_PLACING_PASSES = 10
_WORDS_IN_STEP = 1 << 19
_MOST_WORDS_IN_CALL = 10_000  # gensim passes over the rest
_NEGATIVES = 5
_FIRST_RATE, _LAST_RATE = 0.025, 0.0001  # doc2vec's


class _Predictor:
    """gensim's distributed bag of words, a document at a time and on one thread.

    Its own loops could not be resumed, and `infer_vector` differs from process to process.
    """

    def __init__(self, counts: np.ndarray, width: int) -> None:
        gensim = import_gensim()
        self._train = gensim.doc2vec_inner.train_document_dbow
        self._model = model = gensim.Doc2Vec(
            dm=0, vector_size=width, negative=_NEGATIVES, sample=0, min_count=0, sorted_vocab=0
        )
        model.build_vocab_from_freq(dict(enumerate(counts.tolist())))  # a word is its own row
        self._work, self._unlocked = np.zeros(width, np.float32), np.ones(1, np.float32)
        self.subgraphs: np.ndarray = model.syn1neg  # [words, width]
        self.random: np.random.RandomState = model.random

    def learn(
        self, vector: np.ndarray, words: np.ndarray, rates: Sequence[float], frozen: bool
    ) -> None:
        """Update `vector` [1, width] by a pass at each rate; the subgraphs too, unless `frozen`."""
        shuffled = self.random.permutation(words).tolist()
        for rate in rates:
            for start in range(0, len(shuffled), _MOST_WORDS_IN_CALL):
                self._train(
                    self._model,
                    shuffled[start : start + _MOST_WORDS_IN_CALL],
                    [0],
                    rate,
                    self._work,
                    learn_hidden=not frozen,
                    doctag_vectors=vector,
                    doctags_lockf=self._unlocked,
                )


def _place(documents: Documents, predictor: _Predictor) -> np.ndarray:
    """Fit each graph's vector to the trained subgraphs, with random draws that its words decide.

    The graphs of training are placed like this too. So isomorphic graphs get the same vector, and
    what was fitted on the vectors of training suits those of new graphs.
    """
    vectors = np.zeros((len(documents), predictor.subgraphs.shape[1]), np.float32)
    rates = np.linspace(_FIRST_RATE, _LAST_RATE, _PLACING_PASSES).tolist()
    with Progress("graphs placed", len(documents)) as progress:
        for number in range(len(documents)):
            words = documents[number]
            predictor.random.seed(int.from_bytes(blake2b(words.tobytes(), digest_size=4).digest()))
            predictor.learn(vectors[number : number + 1], words, rates, frozen=True)
            progress.advance()
    if empty := np.count_nonzero(np.diff(documents.starts) == 0):
        say(f"{empty:,} graph(s) hold no subgraph of the vocabulary, and get a vector of zeros.")
    return vectors


def _occurrences(config: Config, graph: PreparedGraph) -> int:
    return graph.counts[graph.schema.type_number(NODE)] * (config.graph2vec.depth + 1)


class Graph2Vec(ShallowMethod):
    """doc2vec on the Weisfeiler-Lehman subgraphs of each graph in a collection."""

    matches_ids = False  # graphs go by their content, so an id may be new, or stand for another

    @property
    def node_types(self) -> list[int]:
        return [self.graph.schema.type_number(GRAPH)]

    @classmethod
    def resolve(cls, config: Config, graph: PreparedGraph) -> Config:
        settings = config.graph2vec
        if not isinstance(config.data, CollectionSection):
            raise GahneError(
                "graph2vec embeds whole graphs, so it needs a collection of them. Set data.source "
                f"to `collection` or `tu`; it is `{config.data.source}`."
            )
        if config.export.types not in (None, [GRAPH]):
            raise GahneError(f"export.types: graph2vec has vectors only for the type '{GRAPH}'.")
        import_gensim()
        # Checked on single nodes: a subgraph is no more common than the kind at its centre.
        if not len(find_vocabulary(graph, 0, settings.min_graphs)):
            raise GahneError(
                f"No subgraph occurs in {settings.min_graphs:,} graphs, so there is nothing to "
                "compare them by. Check that the nodes' kinds are not ids, or lower "
                "graph2vec.min_graphs."
            )
        passes = settings.passes
        if passes == "auto":
            affordable = _AUTO_WORDS // _occurrences(config, graph)
            passes = min(max(affordable, _FEWEST_PASSES), _MOST_PASSES)
        return config.with_values(graph2vec={"passes": passes}, train={"epochs": passes})

    @classmethod
    def describe(cls, config: Config) -> str:
        settings = config.graph2vec
        return f"graph2vec, subgraphs of up to {settings.depth} hop(s), {settings.passes} passes"

    def _documents(self, vocabulary: np.ndarray) -> Documents:
        documents = Documents.of(self.graph, self.config.graph2vec.depth, vocabulary)
        share = len(documents.words) / _occurrences(self.config, self.graph)
        say(f"The {len(vocabulary):,} subgraphs of the vocabulary cover {share:.1%} of those here.")
        return documents

    def fit(self, run: RunSteps) -> Tensors:
        settings, width = self.config.graph2vec, self.config.model.hidden
        vocabulary = find_vocabulary(self.graph, settings.depth, settings.min_graphs)
        documents = self._documents(vocabulary)
        memory.require(8 * (len(vocabulary) + len(documents)) * width, "the vectors need")
        counts = np.bincount(documents.words)
        predictor, rng = _Predictor(counts, width), np.random.default_rng(self.config.train.seed)
        vectors = (rng.random((len(documents), width), np.float32) - 0.5) / width
        steps = min(-(-len(documents.words) // _WORDS_IN_STEP), len(documents))
        shares = np.array_split(rng.permutation(len(documents)), steps)

        def train(epoch: int, step: int) -> None:
            predictor.random.seed(derived_seed(self.config.train.seed, epoch, step))
            graphs = predictor.random.permutation(shares[step])
            done = epoch + (step + np.arange(len(graphs)) / len(graphs)) / steps
            rates = np.interp(done / self.config.train.epochs, [0, 1], [_FIRST_RATE, _LAST_RATE])
            for number, rate in zip(graphs.tolist(), rates.tolist(), strict=True):
                predictor.learn(vectors[number : number + 1], documents[number], [rate], False)

        subgraphs = torch.from_numpy(predictor.subgraphs)
        run({"graphs": torch.from_numpy(vectors), "subgraphs": subgraphs}, steps, train)
        arrays = {TABLE: _place(documents, predictor), "vocabulary": vocabulary, "counts": counts}
        return {name: torch.from_numpy(a) for name, a in arrays.items()} | {"subgraphs": subgraphs}

    def update(self, tensors: Tensors, rows: np.ndarray) -> np.ndarray:
        saved = {name: tensor.numpy() for name, tensor in tensors.items()}
        documents = self._documents(saved["vocabulary"])
        if not len(documents.words):
            raise GahneError(
                "These graphs hold no subgraph that training saw. Check that the nodes' kinds are "
                "written as they were in training."
            )
        predictor = _Predictor(saved["counts"], self.config.model.hidden)
        predictor.subgraphs[:] = saved["subgraphs"]
        return _place(documents, predictor)
