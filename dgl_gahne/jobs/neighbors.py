"""`gahne neighbors` and `gahne links`, as lines with tabs between cells. They need no torch."""

from pathlib import Path

from dgl_gahne.inference.embeddings import Embeddings


def _cell(value: object) -> str:
    """A line break or a tab in a name would pass for two cells."""
    return str(value) if str(value).isprintable() else repr(value)


def list_neighbors(run: Path, node_type: str, node_id: str, k: int, among: str | None) -> str:
    found = Embeddings(run).neighbors(node_type, node_id, k, among)
    lines = [f"{cosine:.4f}\t{_cell(id_)}" for id_, cosine in found]
    return "\n".join([f"cosine\t{among or node_type}", *lines])


def list_links(run: Path, node_type: str, node_id: str, k: int, relation: str | None) -> str:
    found = Embeddings(run).links(node_type, node_id, k, relation)
    lines = ["\t".join([f"{link.score:.4f}", *map(_cell, link[:3])]) for link in found]
    return "\n".join(["score\trelation\ttype\tid", *lines])
