"""Labels that have a time, and their split by date."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from dgl_gahne.config.tables import Split
from dgl_gahne.data.periods import start_of_latest
from dgl_gahne.data.ranges import numeric_labels, one_class
from dgl_gahne.data.splits import has_label, strata_of, stratified_split
from dgl_gahne.data.tables.column_names import MissingColumnError
from dgl_gahne.data.tables.ids import NodeIndex
from dgl_gahne.data.tables.labels import read_labels, read_numbers
from dgl_gahne.data.tables.node_column import NodeColumn
from dgl_gahne.data.tables.split import given_split, parts_of
from dgl_gahne.data.tables.table import Table
from dgl_gahne.data.tables.target import Target
from dgl_gahne.data.tables.times import read_times, time_of
from dgl_gahne.errors import GahneError
from dgl_gahne.graph.data import NO_SPLIT, TEST, TRAIN, VALID, Labels
from dgl_gahne.graph.timeline import ALWAYS, DAY, NEVER, date_text


def split_dates(options: Split) -> tuple[int | None, int | None]:
    """When validation and the test start, as far as the config says."""
    valid = time_of(options.valid_from, "data.split.valid_from")
    test = time_of(options.test_from, "data.split.test_from")
    if valid is not None and test is not None and valid >= test:
        raise GahneError("data.split: `valid_from` must be earlier than `test_from`.")
    return valid, test


def describe_dates(valid_from: int, test_from: int) -> str:
    starts = {"validation": valid_from, "the test": test_from}
    return ", ".join(f"{name} from {date_text(at)}" for name, at in starts.items() if at < NEVER)


def _leave_out(split: np.ndarray, late: np.ndarray, name: str, notes: list[str]) -> None:
    if count := np.count_nonzero(late):
        notes.append(f"split: {count:,} {name} rows are left out, as their `horizon` is too late")
        split[late] = NO_SPLIT


def _by_date(
    options: Split, labels: Labels, ids: NodeIndex, given: np.ndarray | None, horizon: int
) -> np.ndarray:
    """[rows]. What the config leaves open goes by date too, as far as the dates differ."""
    assert labels.times is not None
    times, labelled = labels.times, has_label(labels.values)
    (valid_from, test_from), share = split_dates(options), options.valid

    def draw(among: np.ndarray, train: float, valid: float) -> np.ndarray:
        names, strata = ids.ids.filter(among).to_pylist(), strata_of(labels.values[among])
        return stratified_split(names, strata, train, valid, options.seed)

    split = np.where(labelled, TRAIN if given is None else given, NO_SPLIT).astype(np.int8)
    if given is None and valid_from is None and test_from is None:
        if len(np.unique(times[labelled])) < 2:
            split[labelled] = draw(labelled, options.train, options.valid)
            return split
        test_from = start_of_latest(times[labelled], 1 - options.train - options.valid)
        share /= options.train + options.valid
    test_from = NEVER if test_from is None else test_from
    split[labelled & (times >= test_from)] = TEST
    if VALID not in split and (training := split == TRAIN).any():
        early, start = training, times[split == TEST].min(initial=NEVER)
        # Validation comes from the rows whose labels are known when the test starts.
        if times[training].max() < start and (known := training & (times <= start - horizon)).any():
            early = known
        if valid_from is None:
            valid_from = start_of_latest(times[early], share)
        if valid_from == NEVER:
            split[early] = draw(early, 1 - share, share)
            _leave_out(split, training & ~early, "training", ids.notes)
        split[training & (times >= valid_from)] = VALID
    if dates := describe_dates(NEVER if valid_from is None else valid_from, test_from):
        ids.notes.append(f"split by date: {dates} (data.split.valid_from, test_from)")
    return split


def _keep_apart(split: np.ndarray, times: np.ndarray, horizon: int, notes: list[str]) -> None:
    """Leave out the rows whose labels tell of the time in which a later part starts."""
    starts = [int(times[split == part].min(initial=NEVER)) for part in (VALID, TEST)]
    for part, name in ((TRAIN, "training"), (VALID, "validation")):
        start, own = min(starts[part:]), split == part
        if count := np.count_nonzero(own & (times > start)):
            notes.append(
                f"split: {count:,} {name} rows are later than rows that they are scored against, "
                "so the scores have seen the future. Split by date for true ones"
            )
        elif (late := own & (times + horizon > start) & (times < start)).any():
            _leave_out(split, late, name, notes)
            if part not in split:
                raise GahneError(
                    f"data.labels.horizon leaves no {name} row. With {describe_dates(*starts)}, "
                    f"only those up to {date_text(start - horizon)} have a label that is known in "
                    f"time, and the first is of {date_text(int(times[own].min()))}. Add earlier "
                    "rows, or move data.split.valid_from and test_from."
                )


def horizon_of(days: float | None) -> int | None:
    return None if days is None else round(days * DAY)


def _in_one_read(target: Target, options: Split) -> Table:
    """An id does not tell a node's rows apart, and two reads of a database may differ in order."""
    config = target.config
    columns = [config.id, config.column, config.time]
    with suppress(MissingColumnError):  # the split's column may be in the node table
        return target.loader.load(config, [*columns, options.column])
    return target.loader.load(config, columns)


def dated_labels(
    target: Target, options: Split, index: NodeIndex, node_times: np.ndarray | None, numeric: bool
) -> Labels:
    """A row for each node and time of the label table, or without `time` for each dated node."""
    config, cells, notes = target.config, target.cells, index.notes
    index = replace(index, drop_unknown=index.drop_unknown or target.optional)
    table: Table = {}
    if config.time is None:
        assert node_times is not None
        rows, nodes, times = cells.nodes(index), np.arange(len(index)), node_times
    else:
        table = _in_one_read(target, options)
        cells = NodeColumn.of(config, config.column, table)
        known = (owners := cells.nodes(index)) >= 0
        times = np.asarray(read_times(config, table, notes, known))[known]
        keys = pd.DataFrame({"node": owners[known], "time": times})
        rows = np.full(len(known), -1)  # the example that each of the table's labels belongs to
        rows[known] = keys.groupby(["node", "time"], sort=False).ngroup()
        first = np.unique(rows[known], return_index=True)[1]
        nodes, times = owners[known][first], times[first]
    by_row = replace(index, ids=index.ids.take(nodes))
    if numeric:
        numbers = read_numbers(config, cells.column, rows, by_row)
        labels = Labels(index.node_type, [0], one_class(numbers), np.empty(0))
    else:
        classes, values = read_labels(config, cells.column, rows, by_row, notes)
        labels = Labels(index.node_type, classes, values, np.empty(0))
    if (undated := np.flatnonzero(has_label(labels.values) & (times == ALWAYS))).size:
        raise GahneError(
            f"The {index.node_type} {by_row.ids[undated[0]].as_py()!r} has a label, and no time "
            "since its table lacks it. Add it there, or date the labels with `data.labels.time`."
        )
    labels.times = times
    split = np.full(len(nodes), NO_SPLIT, np.int8)
    if not target.optional:  # a trained model has the split of its training
        given: np.ndarray | None
        if options.column is not None and options.column in table:
            given = parts_of(table[options.column], rows, by_row)
        else:
            by_node = given_split(options, (config, target.node_table), index, target.loader)
            given = None if by_node is None else by_node[nodes]
        horizon = horizon_of(config.horizon) or 0
        split = _by_date(options, labels, by_row, given, horizon)
        _keep_apart(split, times, horizon, notes)
        if TRAIN not in split:
            raise GahneError(
                f"No row of {config.title} is both labelled and in the training period. Check the "
                f"column '{config.column}' and `data.split`."
            )
    labels = numeric_labels(index.node_type, numbers, split) if numeric else labels
    return replace(labels, split=split, nodes=nodes.astype(np.int32), times=times)
