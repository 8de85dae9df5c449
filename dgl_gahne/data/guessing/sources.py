"""From what the user points at to its tables, and from those to a draft."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from dgl_gahne.config.addresses import is_server
from dgl_gahne.config.tables import TableFile, TablesData
from dgl_gahne.data.guessing.draft import Draft, Entry
from dgl_gahne.data.guessing.keys import from_keys
from dgl_gahne.data.guessing.overlaps import Found, from_overlaps
from dgl_gahne.data.tables.databases import connect, engine_of
from dgl_gahne.data.tables.formats import format_of
from dgl_gahne.data.tables.formats.streams import COMPRESSED, members, open_bytes
from dgl_gahne.data.tables.formats.workbooks import sheet_names
from dgl_gahne.data.tables.patterns import NUMBER
from dgl_gahne.data.tables.sources import Sources
from dgl_gahne.data.tables.table import TableLoader
from dgl_gahne.errors import GahneError

_TEXT = {".csv", ".tsv", ".txt", ".tab", ".dat", ".psv"}


def _loader(root: Path | None, database: str | None = None) -> TableLoader:
    config = TablesData.model_construct(root=root, database=database, edges=[])
    return TableLoader(Sources(config), [])


def _stem(name: str) -> str:
    path = Path(name)
    return Path(path.stem).stem if path.suffix.lower() in COMPRESSED else path.stem


def _entries(path: Path) -> Iterator[tuple[str, Entry]]:
    """The tables in a file or a folder of parts, each with a name."""
    entry = {"file": path.name}
    if path.is_dir():
        yield _stem(path.name), entry
    elif engine_of(path):
        with connect(path) as database, database.explaining(str(path)):
            names = sorted(database.tables(views=False))
        yield from ((name, entry | {"table": name}) for name in names)
    elif path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield from ((_stem(name), entry | {"table": name}) for name in members(archive))
    else:
        with open_bytes(path) as (stream, suffix):
            kind = format_of(stream, suffix)
            sheets = sheet_names(stream, path.name) if kind == "workbook" else []
        if len(sheets) > 1:
            yield from ((name, entry | {"table": name}) for name in sheets)
        elif kind in ("npy", "other") or (kind == "text" and suffix not in _TEXT):
            raise GahneError("it is no table with named columns")
        else:
            yield _stem(path.name), entry


def _add_table(found: list[Found], name: str, entry: Entry, loader: TableLoader) -> None:
    columns = loader.load_all(TableFile.model_validate(entry))
    if not columns or any(re.fullmatch(NUMBER, each) for each in list(columns)[:2]):
        raise GahneError("no line names its columns")
    while name in [table.name for table in found]:
        name += "_"
    found.append(Found(name, entry, columns))


def _from_files(root: Path, paths: list[Path]) -> Draft:
    draft, loader, found = Draft({"root": str(root)}), _loader(root), list[Found]()
    for path in paths:
        entries = []
        try:
            entries = list(_entries(path))
        except GahneError as error:
            draft.left_out.append(f"{path.name}: {error}")
        for name, entry in entries:
            try:
                _add_table(found, name, entry, loader)
            except GahneError as error:
                draft.left_out.append(f"{', '.join(entry.values())}: {error}")
    from_overlaps(found, draft)
    return draft


def _from_database(place: Path | str) -> Draft:
    settings = {"database": str(place)}
    if isinstance(place, Path):
        settings = {"root": str(place.parent), "database": place.name}
    loader = _loader(place.parent if isinstance(place, Path) else None, settings["database"])
    with connect(place) as database, database.explaining(database.name):
        from_keys(database, loader, draft := Draft(dict(settings)))
        if draft.edges:
            return draft
        draft, found = Draft(dict(settings)), list[Found]()  # it declares no foreign keys
        for name in sorted(database.tables(views=False), key=str.casefold):
            try:
                _add_table(found, name, {"table": name}, loader)
            except GahneError as error:
                draft.left_out.append(f"{name}: {error}")
    from_overlaps(found, draft)
    return draft


def guess(source: str) -> Draft:
    if is_server(source):
        return _from_database(source)
    path = Path(source).expanduser().resolve()
    if not path.exists():
        raise GahneError(f"There is no file or folder {path}.")
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    paths = [each for each in paths if not each.name.startswith((".", "~$"))]
    databases = [each for each in paths if each.is_file() and engine_of(each)]
    if len(databases) == 1:
        draft = _from_database(databases[0])
        draft.left_out += [
            f"{each.name} is not in the database" for each in paths if each != databases[0]
        ]
        return draft
    return _from_files(path if path.is_dir() else path.parent, paths)
