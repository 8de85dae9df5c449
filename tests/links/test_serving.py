"""A shop's link run: its lists, its queries, its new nodes, and a warm start from it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import dgl_gahne
from dgl_gahne.cli import main
from dgl_gahne.errors import GahneError
from dgl_gahne.inference import all_nodes, top
from dgl_gahne.models.bilinear import community_width
from tests.support.planted import within


def table(name, src, dst, **others):
    ends = {"src": {"type": src, "column": "src"}, "dst": {"type": dst, "column": "dst"}}
    return {"name": name, "file": name, **ends, **others}


CONFIG = {
    "data": {
        "nodes": {"item": {"file": "items", "id": "id", "features": ["shelf", "price"]}},
        "edges": [table("buys", "user", "item"), table("follows", "user", "user")],
        "directed": "all",
    },
    "model": {"hidden": 16},
    "link": {"hops": 2},  # and so community columns, although `follows` is directed
    "train": {"device": "cpu"},
    "export": {"report": False},
}


def shop():
    """Users and items in four communities. An item's shelf tells its own."""
    rng, items = np.random.default_rng(0), np.arange(120)
    edges = {"buys": within(rng, 160, 120, 10, 0.95), "follows": within(rng, 160, 160, 2, 0.95)}
    frames = {name: pd.DataFrame(pairs, columns=["src", "dst"]) for name, pairs in edges.items()}
    columns = {"id": items, "shelf": np.array([*"abcd"])[items % 4], "price": rng.random(120)}
    return frames | {"items": pd.DataFrame(columns)}


def with_rows(frames, **added):
    more = {n: pd.DataFrame(rows, columns=frames[n].columns) for n, rows in added.items()}
    return frames | {n: pd.concat([frames[n], rows], ignore_index=True) for n, rows in more.items()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    output = f"output={tmp_path_factory.mktemp('shop')}"
    return dgl_gahne.train(CONFIG, output, "train.epochs=10", frames=shop())


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 30))
def test_the_top_k_are_those_of_a_stable_sort(seed, k, answers):
    rng = np.random.default_rng(seed)
    queries, vectors = (rng.integers(-2, 3, (n, 2)).astype(np.float32) for n in (9, answers))
    omitted = rng.random((9, answers)) < 0.3
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(top, "_QUERIES_IN_TILE", 4)
        patch.setattr(top, "_ANSWERS_IN_TILE", 7)
        found = top.top_k(queries, np.array_split(vectors, 2), scipy.sparse.csr_matrix(omitted), k)
    for row, order in enumerate(np.argsort(-queries @ vectors.T, axis=1, kind="stable")):
        assert (
            found.answers[found.queries == row].tolist() == order[~omitted[row, order]][:k].tolist()
        )


def test_the_lists_of_all_nodes_are_those_of_their_queries(run, tmp_path, monkeypatch):
    monkeypatch.setattr(all_nodes, "_FOUND_IN_BLOCK", 150)
    export, out = run.embeddings, tmp_path / "top.parquet"
    assert main(["links", str(run.path), "user", "--all", "-k", "3", "--out", str(out)]) == 0
    found = pd.read_parquet(out)
    assert list(found) == ["id", "relation", "rank", "other_type", "other_id", "score"]
    for name, other in (("buys", "item"), ("follows", "user")):
        scores = export.queries("user", name) @ export.array(other).T
        back = export.queries(other, name, reverse=True) @ export.array("user").T
        np.testing.assert_allclose(scores, back.T, atol=1e-4)
        scores[*shop()[name].to_numpy().T] = -np.inf
        np.fill_diagonal(scores, -np.inf if other == "user" else scores.diagonal())
        own = found[found["relation"] == name]
        assert own[["id", "rank"]].to_numpy().tolist() == [
            [n, r] for n in range(160) for r in (1, 2, 3)
        ]
        np.testing.assert_allclose(own["score"], -np.sort(-scores)[:, :3].ravel(), atol=1e-4)
        np.testing.assert_allclose(own["score"], scores[own["id"], own["other_id"]], atol=1e-4)

    assert main(["neighbors", str(run.path), "item", "--all", "-k", "2", "--out", str(out)]) == 0
    found, unit = pd.read_parquet(out), export.array("item")
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    assert list(found) == ["id", "rank", "other_type", "other_id", "similarity"]
    expected = -np.sort(-unit @ unit.T)[:, 1:3].ravel()
    np.testing.assert_allclose(found["similarity"], expected, atol=1e-5)
    assert (found["id"] % 4 == found["other_id"] % 4).mean() > 0.95


def test_bad_requests_are_named(run, tmp_path, capsys):
    (tmp_path / "mine.parquet").write_text("mine")
    for words, message in (
        (["user", "--all"], "--all and --out"),
        (["user"], "either an ID"),
        (["user", "--all", "--out", str(tmp_path / "mine.parquet")], "Name another file"),
        (["usr", "--all", "--out", str(tmp_path / "x")], "Did you mean 'user'"),
    ):
        assert main(["links", str(run.path), *words]) == 1
        assert message in capsys.readouterr().err
    assert (tmp_path / "mine.parquet").read_text() == "mine"
    assert main(["links", str(run.path), "user", "-k", "2", "7"]) == 0
    for call, message in (
        (lambda: run.embeddings.queries("item", "buys"), "Pass reverse=True"),
        (lambda: run.embed_node("user", {"buy": [1]}), "Did you mean 'buys'"),
        (lambda: run.embed_node("user", {"buys": [1, 999]}), "knows no item '999'"),
        (lambda: run.embed_node("user", {"buys": np.int64(3)}), "list of ids. 'buys' has"),
        (lambda: run.embed_node("user", {"buys": None}), "list of ids. 'buys' has None"),
        (lambda: run.embed_node("user", {3: [1]}), "3 is no name"),
        (lambda: run.embed_node("user"), "no edge"),
        (lambda: run.embed_node("item", {"buys": [1]}), "'shelf', 'price'"),
    ):
        with pytest.raises(GahneError, match=message):
            call()


def test_single_nodes_agree_with_embed_and_find_their_community(run, tmp_path):
    frames = with_rows(
        shop(),
        buys=[(900, 1), (900, 5), (900, 9), (900, 9), (2, 500), (6, 500), (7, 44), (901, 501)],
        follows=[(900, 13), (17, 900), (901, 900)],
        items=[(500, "c", 0.5), (501, "b", None), (502, "d", 0.1)],
    )
    later, own = (
        run.embed(tmp_path / "later", frames=frames),
        frames["buys"],
    )
    follows = frames["follows"]
    changed = {"buys": own["dst"][own["src"] == 7], "follows": follows["dst"][follows["src"] == 7]}
    single = {
        ("user", 900): ({"buys": [1, 5, 9], "follows": [13]}, None, {"follows": [17]}),
        ("user", 7): (changed, None, {"follows": follows["src"][follows["dst"] == 7]}),
        ("item", 500): ({"buys": [2, 6]}, {"shelf": "c", "price": 0.5}, None),
        ("item", 502): (None, {"shelf": "d", "price": 0.1}, None),
    }
    for (kind, id_), (edges, features, incoming) in single.items():
        vector = run.embed_node(kind, edges, features, incoming=incoming, id=id_)
        np.testing.assert_allclose(vector, later.vector(kind, id_), atol=1e-3)
    for kind, id_, community in (
        ("user", 900, 1),
        ("user", 901, 1),
        ("item", 500, 2),
        ("item", 502, 3),
    ):
        found = [link.id % 4 for link in later.links(kind, id_, relation="buys") if link.id < 500]
        assert np.mean(np.array(found) == community) > 0.7
    before, now = run.embeddings.array("user"), later.array("user", range(160))
    assert np.flatnonzero(np.abs(before - now).max(axis=1) > 1e-3).tolist() == [7]


def test_a_new_nodes_links_to_each_type_are_counted(tmp_path):
    settings = f"output={tmp_path / 'run'}", "train.epochs=1", "model.hidden=32"
    run = dgl_gahne.train(CONFIG, *settings, frames=shop())
    frames = with_rows(shop(), buys=[(900, item) for item in range(70)], follows=[(17, 900)])
    embedded = run.embed(tmp_path / "later", frames=frames).vector("user", 900)
    single = run.embed_node("user", {"buys": range(70)}, incoming={"follows": [17]})
    types = list(run.embeddings.counts)
    by_type = [{"user": 1, "item": 70}[name] for name in types]
    for vector in (embedded, single):
        expected = [np.log1p(71) - 2, np.log1p(1), *np.log1p(by_type)]
        np.testing.assert_allclose(vector[:4], expected, atol=1e-5)
        assert vector[-4:].tolist() == [1] * 4


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bilinear", "gahne"])
def test_drawn_edges_come_back_after_their_scores_and_given_ones_never(tmp_path, model):
    def train(name, frames, *settings):
        chosen = f"model.name={model}", "train.epochs=2", f"output={tmp_path / name}", *settings
        return dgl_gahne.train(CONFIG, *chosen, frames=frames)

    whole, without = train("whole", shop()), train("without", shop(), "link.restore=false")
    assert whole.metrics["valid"] == pytest.approx(without.metrics["valid"], abs=1e-3)
    assert set(whole.metrics["relations"]) == {"buys", "follows"}
    assert whole.metrics["baselines"]["popularity"]["test"]["auc"] < 0.6
    # The same graph from other bytes has all its edges, whatever was held out.
    shuffled = {name: rows[::-1] for name, rows in shop().items()}
    for run, same in ((whole, True), (without, False)):
        found = run.embed(tmp_path / "again", frames=shuffled).array("user")
        assert np.allclose(found, run.embeddings.array("user"), atol=1e-3) == same

    runs, given = [], "data.edges.0.split={column: part}"
    for name, tested in (("a", [(0, 1, "test")]), ("b", [(5, 2, "test"), (9, 3, "test")])):
        frames = shop() | {"buys": shop()["buys"].assign(part="train")}
        runs.append(train(name, with_rows(frames, buys=tested), given))
    assert runs[0].metrics["test"] != runs[1].metrics["test"]
    np.testing.assert_array_equal(*(run.embeddings.array("user") for run in runs))


def centred_cosines(first, second):
    first, second = (rows - rows.mean(axis=0) for rows in (first, second))
    return (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


@pytest.mark.slow
def test_a_warm_start_keeps_vectors_comparable_and_is_tested_on_new_links_only(run, tmp_path):
    noise = np.random.default_rng(1).integers([170, 120], size=(300, 2))
    frames = with_rows(shop(), buys=noise) | {"items": shop()["items"][::-1]}
    settings = f"train.start_from={run.path}", f"output={tmp_path / 'warm'}", "train.epochs=3"
    warm = dgl_gahne.train(CONFIG, *settings, frames=frames)
    middle, half = run.config.model.hidden // 2, community_width(run.config) // 2
    community = range(middle - half, middle + half)  # heavy columns, which are in no score
    assert community
    for kind in ("user", "item"):
        vectors = [each.embeddings.array(kind, range(120)) for each in (run, warm)]
        whole = np.median(centred_cosines(*vectors))
        scored = np.median(centred_cosines(*(np.delete(v, community, axis=1) for v in vectors)))
        assert whole > 0.95
        assert scored > 0.95
    # The old links would score well, and nothing can predict the new ones.
    assert warm.metrics["test"]["auc"] < 0.62 < 0.75 < run.metrics["test"]["auc"]
    again = warm.embed(tmp_path / "again", frames=frames)
    np.testing.assert_array_equal(again.array("user"), warm.embeddings.array("user"))
    with pytest.raises(GahneError, match="hidden=16, and this one asks for 8"):
        dgl_gahne.train(
            CONFIG, *settings, f"output={tmp_path / 'b'}", "model.hidden=8", frames=frames
        )
