"""How each kind of feature becomes numbers of a size near 1.

An encoder's `state` is JSON. It is fitted when the encoder is given none, from the feature alone.
"""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dgl_gahne.config.tables import DENSE_VOCABULARY, MAX_FEATURE_WIDTH, MAX_VOCABULARY, Feature
from dgl_gahne.data.tables.column import TEXT, Column, Items
from dgl_gahne.data.tables.dates import day_comes_first
from dgl_gahne.data.tables.ids import positions
from dgl_gahne.data.tables.spelling import doubts, normalise
from dgl_gahne.errors import GahneError
from dgl_gahne.ops.indices import sample_rows
from dgl_gahne.ops.tfidf import inverse_frequencies, unit_rows

State = dict[str, Any]

_LARGEST = 1e100  # squares of larger values would overflow
_Z_LIMIT = 10.0  # standard deviations
_BLOCK_CELLS = 1 << 22
WIDEST_DENSE = 128
_MOST_PROJECTED, _MOST_FITTED = 8192, 100_000  # columns and rows of an SVD
_POWER_ITERATIONS, _PROJECTED_LENGTH = 2, 4


class Encoder:
    """Turns one feature into `width` columns."""

    state: State
    width: int
    filled: int  # cells that had no usable value
    remarks: Sequence[str] = ()
    sparse: Any = None  # CSR [nodes, a width], where the columns are only a projection of it

    def write(self, out: np.ndarray) -> None:
        """Fill `out`, [nodes, width] of zeros."""
        raise NotImplementedError


class Numbers(Encoder):
    """A standard score, and a flag for empty cells if there were any when it was fitted.

    The arcsinh is linear over the bulk of the values and logarithmic in the tails, so a few huge
    counts or prices do not squeeze all the others together.
    """

    def __init__(self, values: np.ndarray, state: State | None) -> None:
        self._values = values.clip(-_LARGEST, _LARGEST)
        self._empty = np.isnan(values)
        self.filled = int(self._empty.sum())
        self.state = state or self._fit()
        self.width = 1 + self.state["flag"]

    def _fit(self) -> State:
        known = self._values[~self._empty] if self.filled < len(self._values) else np.zeros(1)
        low, median, high = np.quantile(known, [0.25, 0.5, 0.75])
        spread = max(float(high - low or known.std() or 1), 1 / _LARGEST)
        squashed = np.arcsinh((known - median) / spread)
        return {
            "median": float(median),
            "spread": spread,
            "mean": float(squashed.mean()),
            "deviation": float(squashed.std() or 1),
            "flag": self.filled > 0,
        }

    def write(self, out: np.ndarray) -> None:
        state = self.state
        squashed = np.arcsinh((self._values - state["median"]) / state["spread"])
        scores = (squashed - state["mean"]) / state["deviation"]
        out[:, 0] = np.nan_to_num(scores.clip(-_Z_LIMIT, _Z_LIMIT))
        if state["flag"]:
            out[:, 1] = self._empty


class Dates(Numbers):
    """The time as a number, then its angle within the year and within the week."""

    def __init__(self, days: np.ndarray, state: State | None) -> None:
        super().__init__(days, state)
        self.width += 4

    def write(self, out: np.ndarray) -> None:
        super().write(out)
        angles = 2 * np.pi * self._values[:, None] / [365.2425, 7]
        out[:, -4:] = np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))


class Tokens(Encoder):
    """A column of 0 and 1 for each of the most frequent categories or words.

    With `repeated`, a vocabulary too wide to stay dense drops those that occur only once.
    """

    def __init__(
        self, items: Items, row_count: int, limit: int, repeated: bool, state: State | None
    ) -> None:
        spellings = normalise(items.values).dictionary_encode()
        tokens, codes = spellings.dictionary, spellings.indices.to_numpy()[items.codes]
        if state is None and repeated and len(tokens) > WIDEST_DENSE:
            limit = min(limit, max(int((np.bincount(codes) > 1).sum()), WIDEST_DENSE))
        self.state = state or {"vocabulary": _most_frequent(tokens, codes, limit)}
        vocabulary = pa.array(self.state["vocabulary"], TEXT)
        self.width = len(vocabulary)
        self.filled = int(np.count_nonzero(np.bincount(items.rows, minlength=row_count) == 0))
        slots = positions(tokens, vocabulary)
        self.remarks = doubts(tokens, "values")
        if outside := np.count_nonzero(slots < 0):
            self.remarks.append(f"{outside:,} values are outside its vocabulary")
        known = slots[codes] >= 0
        self._ones, self._rows = (items.rows[known], slots[codes[known]]), row_count

    def write(self, out: np.ndarray) -> None:
        out[self._ones] = 1

    def weights(self) -> Any:
        """CSR [nodes, width]: 1 + the logarithm of each count."""
        ones = np.ones(len(self._ones[0]), np.float32)
        counts = scipy.sparse.csr_matrix((ones, self._ones), (self._rows, self.width))
        counts.data = 1 + np.log(counts.data)
        return counts


class Projected(Encoder):
    """A wide sparse matrix as TF-IDF, and for the layers its truncated SVD.

    The SVD is of the commonest columns. It stops early, so that where no direction stands out, as
    among the values of a category, it is a random projection that keeps all of them apart.
    """

    def __init__(self, matrix: Any, source: State, state: State | None) -> None:
        self.state = state or source | {"idf": pack(inverse_frequencies(matrix))}
        rarity = unpack(self.state["idf"])
        self.sparse, self.filled = unit_rows(matrix, rarity), 0
        self._common = np.argsort(rarity, kind="stable")[:_MOST_PROJECTED]
        if "projection" not in self.state:
            rows = self.sparse[sample_rows(matrix.shape[0], _MOST_FITTED)][:, self._common]
            basis = np.random.default_rng(0).normal(size=(rows.shape[1], WIDEST_DENSE))
            for _ in range(_POWER_ITERATIONS):
                basis = np.linalg.qr(rows.T @ (rows @ basis) + 1e-3 * basis)[0]
            self.state["projection"] = pack(basis)
        self.width = WIDEST_DENSE

    def write(self, out: np.ndarray) -> None:
        projection = unpack(self.state["projection"]).reshape(-1, self.width)
        for start in range(0, len(out), _MOST_FITTED):
            rows = self.sparse[start : start + _MOST_FITTED][:, self._common] @ projection
            lengths = np.linalg.norm(rows, axis=1, keepdims=True)
            out[start : start + len(rows)] = rows * _PROJECTED_LENGTH / np.maximum(lengths, 1e-6)


def pack(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f2").tobytes()).decode()


def unpack(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2").astype(np.float32)


def _most_frequent(tokens: pa.Array, codes: np.ndarray, limit: int) -> list[str]:
    counts = pa.table({"count": np.bincount(codes, minlength=len(tokens)), "token": tokens})
    ranked = counts.sort_by([("count", "descending"), ("token", "ascending")])
    return sorted(ranked["token"][:limit].to_pylist())


def _words(column: Column) -> Items:
    texts = pc.utf8_lower(normalise(column.text, "NFKC"))
    # Chinese and Japanese put no spaces between words, so each character counts as one.
    texts = pc.replace_substring_regex(texts, r"([\p{Han}\p{Hiragana}\p{Katakana}])", r" \1 ")
    words, rows = column.flatten(pc.split_pattern_regex(texts, r"[^\pL\pN\pM]+"))
    return Items.of(words.cells, rows, column.origin)


class Vectors(Encoder):
    """A dense or sparse matrix, a block of rows at a time.

    Values of a size that trains well, as embeddings have, stay as they are. Otherwise each column
    is scaled, and also centred unless the matrix is mostly zeros.
    """

    def __init__(self, name: str, matrix: Any, state: State | None) -> None:
        self.matrix = matrix
        self.width = matrix.shape[1] if state is None else state["width"]
        check_width(name, self.width)
        if matrix.shape[1] == 0:  # a column of empty cells
            self.matrix = np.broadcast_to(np.nan, (matrix.shape[0], self.width))
        elif matrix.shape[1] != self.width:
            raise GahneError(
                f"The vectors of '{name}' have {matrix.shape[1]} numbers, and the model was "
                f"trained on {self.width}. Restore them, or train again."
            )
        known, non_zero, sums, squares = np.zeros((4, self.width))
        for _, block in self._blocks():
            empty = np.isnan(block)
            block[empty] = 0
            known += len(block) - empty.sum(axis=0)
            non_zero += np.count_nonzero(block, axis=0)
            sums += block.sum(axis=0)
            squares += np.einsum("ij,ij->j", block, block)
        self.filled = int(matrix.shape[0] * self.width - known.sum())
        self.state = state or {"width": self.width, **self._fit(known, non_zero, sums, squares)}

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """float64 copies, with NaN for every value that is not finite."""
        step = _BLOCK_CELLS // max(self.width, 1)
        for start in range(0, self.matrix.shape[0], step):
            rows = slice(start, start + step)
            part = self.matrix[rows]
            block = np.array(part if isinstance(part, np.ndarray) else part.toarray(), np.float64)
            block[np.isinf(block)] = np.nan
            yield rows, block.clip(-_LARGEST, _LARGEST, out=block)

    def _fit(
        self, known: np.ndarray, non_zero: np.ndarray, sums: np.ndarray, squares: np.ndarray
    ) -> State:
        sizes = np.sqrt(squares / np.maximum(non_zero, 1))  # [width] of a typical non-zero value
        if not sizes.any() or (sizes.max() <= 10 and np.median(sizes[sizes > 0]) >= 0.1):
            return {}
        centre, scale = np.zeros(self.width), sizes
        if non_zero.sum() > known.sum() / 2:
            centre = sums / np.maximum(known, 1)
            # A second pass: `squares` has lost the variance of values near 10⁹ to rounding.
            spread = sum(np.nansum((block - centre) ** 2, axis=0) for _, block in self._blocks())
            scale = np.sqrt(spread / np.maximum(known, 1))
        constant = scale <= 1e-12 * sizes
        return {
            "centre": centre.tolist(),
            "scale": np.where(constant, np.maximum(sizes, 1), scale).tolist(),
        }

    @property
    def usable_as_is(self) -> bool:
        dense = isinstance(self.matrix, np.ndarray)
        unchanged = not self.filled and "scale" not in self.state
        return dense and unchanged and self.matrix.dtype in (np.float16, np.float32)

    def write(self, out: np.ndarray) -> None:
        centre, scale = np.array(self.state.get("centre", 0)), np.array(self.state.get("scale", 1))
        limit = float(np.finfo(np.float16).max)
        for rows, block in self._blocks():
            out[rows] = np.nan_to_num(((block - centre) / scale).clip(-limit, limit), copy=False)


def check_width(name: str, width: int, most: int = MAX_FEATURE_WIDTH) -> None:
    if width > most:
        raise GahneError(
            f"The features of '{name}' are {width:,} wide, and the limit is "
            f"{most:,}. Keep fewer columns or a smaller `vocabulary`, or reduce them "
            "with a truncated SVD."
        )


def _column_sizes(matrix: Any) -> np.ndarray:
    """The mean size of each column's non-zeros, or 1."""
    totals = np.bincount(matrix.indices, np.abs(matrix.data), matrix.shape[1])
    counts = np.bincount(matrix.indices, matrix.data != 0, matrix.shape[1])
    return np.where(counts > 0, totals / counts.clip(1), 1)


def matrix_encoder(name: str, matrix: Any, sparse: bool, state: State | None) -> Encoder:
    if sparse and scipy.sparse.issparse(matrix) and matrix.shape[1] > WIDEST_DENSE:
        check_width(name, matrix.shape[1], MAX_VOCABULARY)
        matrix = matrix.astype(np.float64)
        filled = np.count_nonzero(~np.isfinite(matrix.data))
        matrix.data = np.nan_to_num(matrix.data, posinf=0, neginf=0).clip(-_LARGEST, _LARGEST)
        # Columns may have any units, and a large one would drown the others in its row.
        scales = state or {"log_scales": pack(np.log(_column_sizes(matrix)))}
        if len(unpack(scales.get("log_scales", ""))) != matrix.shape[1]:
            raise GahneError(
                f"'{name}' is a sparse matrix of {matrix.shape[1]:,} columns, and the model was "
                "trained on another kind or width. Restore it, or train again."
            )
        matrix.data /= np.exp(unpack(scales["log_scales"]), dtype=float)[matrix.indices]
        encoder = Projected(matrix, scales, state)
        encoder.filled = int(filled)
        return encoder
    if state and "idf" in state:
        raise GahneError(f"'{name}' was a wide sparse matrix in training. Restore it.")
    return Vectors(name, matrix, state)


def column_encoder(
    kind: str, feature: Feature, column: Column, sparse: bool, state: State | None
) -> Encoder:
    match kind:
        case "number":
            advice = " If these are codes, set the feature's `kind` to category."
            return Numbers(column.numbers(advice, inferred=not (feature.kind or state)), state)
        case "date":
            # Later tables may have too few dates to tell the order, so it is kept.
            order = state.get("day_first") if state else day_comes_first(column.text)
            dates = Dates(column.days(feature.date_format, order), state)
            dates.state = state or dates.state | {"day_first": order}
            return dates
        case "vector":
            return Vectors(feature.name, column.vectors(feature.list_separator), state)
    items = _words(column) if kind == "text" else column.items(feature.list_separator)
    limit = feature.vocabulary or (MAX_VOCABULARY if sparse else DENSE_VOCABULARY)
    tokens = Tokens(items, len(column), limit, sparse, state)
    if not sparse or tokens.width <= WIDEST_DENSE:
        return tokens
    encoder = Projected(tokens.weights(), tokens.state, state)
    encoder.filled, encoder.remarks = tokens.filled, tokens.remarks
    return encoder
