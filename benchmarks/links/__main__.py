"""python -m benchmarks.links CASE DATA FOLDER [key.path=value ...]

DATA is the folder of the data set's unpacked files, and FOLDER a new one for the runs. The cases
are gowalla, warm (also on gowalla), movielens, fb15k237, dblp and mag. For mag, DATA is where the
generated graph is kept.
"""

import argparse
import contextlib
import io
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

import dgl_gahne
from benchmarks.links import als
from benchmarks.measure import ROOT, Trace, gahne, generated_mag, measure, show

ENDS = {"src": {"type": "user", "column": "user"}, "dst": {"type": "item", "column": "item"}}
PAIRS = {"name": "has", "file": "pairs.parquet", **ENDS}
WITH_SPLIT = PAIRS | {"split": {"column": "split"}}


class Bench:
    def __init__(self, data: Path, folder: Path, overrides: list[str]) -> None:
        self.data, self.folder, self._overrides = data.resolve(), folder.resolve(), overrides
        self.folder.mkdir(parents=True)

    def config(self, name: str, pairs: pd.DataFrame, *edges: dict[str, Any]) -> Path:
        (folder := self.folder / f"{name}-data").mkdir()
        pairs.to_parquet(folder / "pairs.parquet")
        (folder / "config.yaml").write_text(yaml.safe_dump({"data": {"edges": list(edges)}}))
        return folder / "config.yaml"

    def train(self, name: str, config: Path, *settings: str) -> tuple[dgl_gahne.Run, Trace]:
        """The whole command, from an empty cache."""
        places = f"output={self.folder / name}", f"data.cache={self.folder / f'{name}-cache'}"
        trace = measure(*gahne("train", "--config", config, *places, *settings, *self._overrides))
        (self.folder / f"{name}.log").write_text("\n".join(f"{t:7.1f} {x}" for t, x in trace.lines))
        run = dgl_gahne.load_run(self.folder / name)
        epochs = f"{len(run.metrics['history'])} epochs, {trace.peak('private'):.1f} GB"
        show(f"{name}: the whole command", f"{trace.seconds:.1f} s, {epochs}")
        return run, trace


def shown(scores: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.4f}" for name, value in scores.items())


def _adjacency(path: Path) -> pd.DataFrame:
    rows = map(str.split, path.read_text().splitlines())
    return pd.DataFrame(
        [(row[0], item) for row in rows for item in row[1:]], columns=["user", "item"]
    )


def gowalla(bench: Bench) -> None:
    """No run reads the test pairs."""
    train, test = (_adjacency(bench.data / f"{part}.txt") for part in ("train", "test"))
    users, items = (pd.Index(train[end].unique()) for end in ("user", "item"))
    known, wanted = (als.matrix_of(part, users, items) for part in (train, test))
    config = bench.config("gowalla", train, PAIRS)
    # Like ALS, `unscored` holds nothing out. It takes the steps of `short` and of its restoring.
    unscored = ["unscored", "train.epochs=6", "link.valid=0", "link.test=0"]
    for name, *settings in (unscored, ["short", "train.epochs=3"], ["default"]):
        run = bench.train(name, config, *settings)[0]
        vectors = run.embeddings.queries("user", "has", users), run.embeddings.array("item", items)
        show(f"{name}: test", shown(als.list_scores(*vectors, known, wanted)))
    degrees = np.ones((len(users), 1)), np.asarray(known.sum(axis=0)).T
    show("popularity: test", shown(als.list_scores(*degrees, known, wanted)))

    out = bench.folder / "top.parquet"
    trace = measure(*gahne("links", run.path, "user", "--all", "-k", 20, "--out", out))
    show("the top 20 of all users", f"{trace.seconds:.1f} s, {trace.peak('private'):.2f} GB")
    newcomer, times = test[test["user"] == "0"].assign(user="new"), []
    for _ in range(21):
        started = time.perf_counter()
        vector = run.embed_node("user", {"has": newcomer["item"]})
        times.append(1000 * (time.perf_counter() - started))
    show("one new user", f"first call {times[0]:.1f} ms, then {np.median(times[1:]):.1f} ms")
    later = bench.config("later", pd.concat([train, newcomer]), PAIRS).parent
    with contextlib.redirect_stdout(io.StringIO()):
        expected = run.embed(bench.folder / "later", f"data.root={later}").vector("user", "new")
    show("its largest difference from gahne embed", f"{np.abs(vector - expected).max():.1e}")

    # As in the test, a fifth of a user's pairs; of every fourth user, to save time.
    drawn = np.random.default_rng(0).random(len(train)) < 0.2
    valid = als.matrix_of(train[drawn & (train["user"].astype(int) % 4 == 0)], users, items)
    settings = als.tuned(known - valid, valid, "recall@20", [run.embeddings.width], (40, 40))
    model, seconds = als.fit(known, *settings)
    scores = als.list_scores(model.user_factors, model.item_factors, known, wanted)
    show(f"ALS {settings}: test", f"{shown(scores)} in {seconds:.1f} s")


def warm(bench: Bench) -> None:
    """On the first 6,000 users. All three runs validate on the same 10,000 pairs."""
    pairs = _adjacency(bench.data / "train.txt")
    pairs = pairs[pairs["user"].astype(int) < 6000].sample(frac=1, random_state=0)
    pairs["split"] = np.where(np.arange(len(pairs)) < 10_000, "valid", "train")
    old = bench.train("old", bench.config("old", pairs[: len(pairs) * 10 // 11], WITH_SPLIT))[0]
    config = bench.config("new", pairs, WITH_SPLIT)
    runs = {
        "fresh": bench.train("fresh", config),
        "warm": bench.train("warm", config, f"train.start_from={old.path}"),
    }
    bar = max(record["valid"]["mrr"] for record in runs["fresh"][0].metrics["history"])
    for name, (run, trace) in runs.items():
        passed = (each["epoch"] for each in run.metrics["history"] if each["valid"]["mrr"] >= bar)
        epoch = next(passed, None)
        when = "never" if epoch is None else f"after {trace.when(f'epoch {epoch}/'):.1f} s"
        show(f"{name}: reaches the fresh run's best MRR of an epoch, {bar:.4f}", when)
        show(f"{name}: final validation, on all 10,000 pairs", shown(run.metrics["valid"]))
        for kind in ("user", "item"):
            ids = old.embeddings.ids(kind)
            a, b = (x - x.mean(0) for x in (r.embeddings.array(kind, ids) for r in (old, run)))
            cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
            show(f"{name}: median centred cosine of old {kind}s", f"{np.median(cosines):.3f}")


def movielens(bench: Bench) -> None:
    """A fifth of the users are new. Ratings split 70 / 10 / 20, and new users show the first 80."""
    options: dict[str, Any] = {"sep": "\t", "skiprows": 3, "usecols": [0, 1], "dtype": str}
    pairs = pd.read_csv(bench.data / "user_movie_rating.txt", names=["user", "item"], **options)
    random = np.random.default_rng(1)
    pairs["split"] = random.choice(["train", "valid", "test"], len(pairs), p=[0.7, 0.1, 0.2])
    users = pd.Index(pairs["user"].unique())
    is_new = random.random(len(users)) < 0.2
    old = pairs[pairs["user"].isin(users[~is_new])]
    others = yaml.safe_load((ROOT / "configs" / "movielens_links.yaml").read_text())["data"][
        "edges"
    ]
    for entry in (others := others[:-1]):  # directors, writers and tags
        entry["file"], entry["src"]["type"] = str(bench.data / entry["file"]), "item"
    run = bench.train("movielens", bench.config("movielens", old, WITH_SPLIT, *others))[0]
    items = pd.Index(run.embeddings.ids("item"))
    pairs = pairs[pairs["item"].isin(items)]
    train, valid, test = (
        als.matrix_of(pairs[pairs["split"] == part], users, items)
        for part in ("train", "valid", "test")
    )
    settings = als.tuned(train[~is_new], valid[~is_new], "ndcg@10", [32, 64, 128], (4, 32))
    rival, seconds = als.fit(train[~is_new], *settings)
    given = (train + valid)[is_new]
    vectors = np.stack([run.embed_node("user", {"has": items[row.indices]}) for row in given])
    ours = run.embeddings.queries("user", "has", users[~is_new])
    of_new = run.embeddings.queries("user", "has", vectors=vectors)
    recalculated = rival.recalculate_user(np.arange(len(vectors)), given)
    for name, table, *queries in (
        ("dgl-gahne", run.embeddings.array("item"), ours, of_new),
        (f"ALS {settings}, {seconds:.1f} s", rival.item_factors, rival.user_factors, recalculated),
    ):
        for who, own, rows in zip(("known", "new"), queries, (~is_new, is_new), strict=True):
            scores = als.list_scores(own, table, (train + valid)[rows], test[rows])
            show(f"{name}: {who} users", shown(scores))


def fb15k237(bench: Bench) -> None:
    config = ROOT / "configs" / "fb15k237.yaml"
    metrics = bench.train("fb15k237", config, f"data.root={bench.data}")[0].metrics
    for split in ("valid", "test"):
        show(split, shown(metrics[split]))
    show("popularity: test", shown(metrics["baselines"]["popularity"]["test"]))


def dblp(bench: Bench) -> None:
    settings = f"data.root={bench.data}", "task=link", "model={}"
    run = bench.train("dblp", ROOT / "configs" / "dblp.yaml", *settings)[0]
    lines = measure(*gahne("evaluate", run.path)).lines
    print("\n".join(line for _, line in lines if "40%" in line))


def mag(bench: Bench) -> None:
    settings = f"data.root={generated_mag(bench.data, 1)}", "task=link", "train.epochs=1"
    config = bench.folder / "config.yaml"
    config.write_text("data: {source: ogb}")
    run = bench.train("mag", config, *settings, "link.restore=false")[0]
    seconds, size = run.metrics["epoch_seconds"][0], int(run.config.sampling.batch_size)
    pairs = 4_000_000 // size * size  # an epoch's whole steps
    show(
        f"an epoch of {pairs:,} pairs",
        f"{seconds:.1f} s, or {seconds * 1e6 / pairs:.1f} s a million",
    )


def main() -> None:
    cases = {case.__name__: case for case in (gowalla, warm, movielens, fb15k237, dblp, mag)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    cases[options.case](Bench(options.data, options.folder, options.overrides))


if __name__ == "__main__":
    main()
