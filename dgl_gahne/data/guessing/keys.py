"""A graph from the primary and foreign keys that a database declares."""

from dataclasses import dataclass

from dgl_gahne.config.tables import TableFile
from dgl_gahne.data.guessing.draft import Draft, Entry
from dgl_gahne.data.guessing.features import pick_features
from dgl_gahne.data.tables.databases.base import Database, ForeignKey, quoted
from dgl_gahne.data.tables.table import TableLoader
from dgl_gahne.errors import GahneError

SAMPLE_ROWS = 50_000
_JOINED_ID = "gahne_id"


@dataclass(frozen=True)
class _Table:
    name: str
    sql: str
    key: list[str]
    links: list[ForeignKey]
    columns: list[str]

    @property
    def linking(self) -> list[str]:
        return [column for link in self.links for column in link.columns]


def _id(columns: list[str], alias: str) -> str:
    """A key of several columns as one text. Its own slashes are escaped, so ids stay distinct."""
    terms = [f"{alias}.{quoted(column)}" for column in columns]
    escaped = (f"replace(replace(CAST({t} AS TEXT), '%', '%25'), '/', '%2F')" for t in terms)
    return terms[0] if len(terms) == 1 else " || '/' || ".join(escaped)


def _only_joins(table: _Table, referred: set[str]) -> bool:
    """Such a table has no key apart from the rows that it joins, so it is edges and not nodes."""
    joins = len(table.links) > 1 and table.name not in referred
    return joins and len(table.key) != 1 and set(table.key) <= set(table.linking)


def _node_entry(table: _Table) -> Entry:
    if len(table.key) == 1:
        return {"table": table.name, "id": table.key[0]}
    query = f"SELECT {_id(table.key, 't')} AS {_JOINED_ID}, t.* FROM {table.sql} t ORDER BY 1"
    return {"query": query, "id": _JOINED_ID}


def _edge_entry(
    table: _Table, ends: list[ForeignKey], tables: dict[str, _Table]
) -> tuple[Entry, list[str]]:
    """The entry, and its two columns. An end that is not simply a primary key needs a join."""
    if all(len(end.columns) == 1 and end.referred == tables[end.table].key for end in ends):
        return {"table": table.name}, [end.columns[0] for end in ends]
    ids, joins = [], ""
    for alias, end in zip(("src", "dst"), ends, strict=True):
        pairs = zip(end.columns, end.referred, strict=True)
        condition = " AND ".join(f"t.{quoted(a)} = {alias}.{quoted(b)}" for a, b in pairs)
        ids.append(f"{_id(tables[end.table].key, alias)} AS {alias}")
        joins += f" JOIN {tables[end.table].sql} {alias} ON {condition}"
    return {"query": f"SELECT {', '.join(ids)} FROM {table.sql} t{joins} ORDER BY 1, 2"}, [
        "src",
        "dst",
    ]


def _dangles(database: Database, table: _Table, link: ForeignKey, other: _Table) -> bool:
    """SQLite checks foreign keys only when it is told to."""
    own, theirs = f"t.{quoted(link.columns[0])}", f"o.{quoted(link.referred[0])}"
    sql = f"SELECT 1 FROM {table.sql} t LEFT JOIN {other.sql} o ON {own} = {theirs}"
    with database.cursor(f"{sql} WHERE {own} IS NOT NULL AND {theirs} IS NULL LIMIT 1") as cursor:
        return cursor.fetchone() is not None


def _describe(database: Database, draft: Draft) -> dict[str, _Table]:
    """In an order that does not depend on the kind of database."""
    tables = {}
    for name, sql in sorted(database.tables(views=False).items(), key=lambda t: t[0].casefold()):
        try:
            with database.explaining(name):
                columns = database.column_names(sql)
                with database.cursor(f"SELECT * FROM {sql} LIMIT 1") as cursor:
                    cursor.fetchone()  # the right to read is checked only now
        except GahneError as error:
            draft.left_out.append(str(error).partition(". The database")[0])
            continue
        links = database.foreign_keys(name)
        links.sort(key=lambda link: ([columns.index(c) for c in link.columns], link.table))
        tables[name] = _Table(name, sql, database.primary_key(name), links, columns)
    return tables


def from_keys(database: Database, loader: TableLoader, draft: Draft) -> None:
    tables = _describe(database, draft)
    referred = {link.table for table in tables.values() for link in table.links}
    for table in tables.values():
        if not table.key:  # a unique column that others refer to serves as well
            every = (link for other in tables.values() for link in other.links)
            table.key.extend(next((k.referred for k in every if k.table == table.name), ()))
    for table in tables.values():
        if table.key and not _only_joins(table, referred):
            entry = _node_entry(table)
            sample = loader.load_all(TableFile.model_validate({"table": table.name}), SAMPLE_ROWS)
            features, account = pick_features(sample, table.key + table.linking)
            reason = f"a node for each row, by its key {', '.join(table.key)}. {account}"
            draft.nodes[table.name] = entry | ({"features": features} if features else {}), reason
    for table in tables.values():
        links = [link for link in table.links if link.table in draft.nodes]
        if table.name in draft.nodes:
            first = ForeignKey(table.key, table.name, table.key)
        elif len(links) > 1:
            first, *links = links
        else:
            draft.left_out.append(f"{table.name} has no primary key, and joins no two tables")
            continue
        for link in links:
            entry, columns = _edge_entry(table, [first, link], tables)
            name, reason = "_".join(link.columns), f"the foreign key {', '.join(link.columns)}"
            if table.name not in draft.nodes:
                name = table.name if len(links) == 1 else f"{table.name}_{name}"
                reason = f"an edge for each row of {table.name}, which has no key of its own"
                if others := [each for each in table.columns if each not in table.linking]:
                    reason += f". Left out: {', '.join(others)}"
            elif any(name == each["name"] for each, _ in draft.edges):
                name = f"{table.name}_{name}"
            ends = list(zip((first.table, link.table), columns, strict=True))
            draft.add_edge(name, entry, ends, reason)
            if "table" in entry and any(
                _dangles(database, table, end, tables[end.table]) for end in (first, link)
            ):
                draft.settings["unknown_ids"] = "add"
