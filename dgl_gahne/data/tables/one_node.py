"""The features of a single node, encoded as those of a model's tables were."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from dgl_gahne.config.tables import Feature
from dgl_gahne.data.tables.column import TEXT, Column, Origin
from dgl_gahne.data.tables.encoders import State, column_encoder, matrix_encoder
from dgl_gahne.errors import GahneError


def _column(name: str, value: Any) -> Column:
    cells = pa.array([value], from_pandas=True)
    if pa.types.is_string(cells.type) or pa.types.is_null(cells.type):
        cells = cells.cast(TEXT)
    return Column(name, cells, Origin(["features, row"], np.zeros(1, int), np.ones(1, int)))


def encode_node(
    values: Mapping[str, Any], features: list[Feature], fitted: list[State], sparse: bool
) -> np.ndarray:
    """[1, width]. `values` has a cell for each column, and a row for each feature file."""
    by_name, parts = {feature.name: feature for feature in features}, []
    if not isinstance(values, Mapping) or set(values) != set(by_name):
        raise GahneError(
            f"features: expected a dict with the keys {list(by_name)}. None is an empty cell."
        )
    for record in fitted:
        feature, state = by_name[record["name"]], record["state"]
        value = values[feature.name]
        if not feature.file:
            encoder = column_encoder(
                record["kind"], feature, _column(feature.name, value), sparse, state
            )
        else:
            row = value.toarray() if scipy.sparse.issparse(value) else np.asarray(value, np.float32)
            row = row.reshape(1, -1)
            matrix = scipy.sparse.csr_matrix(row) if "idf" in state else row
            encoder = matrix_encoder(feature.file, matrix, sparse, state)
        parts.append(np.zeros((1, encoder.width), np.float32))
        encoder.write(parts[-1])
    return np.hstack(parts)
