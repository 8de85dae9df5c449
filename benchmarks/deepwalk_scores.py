"""DeepWalk on Wiki or BlogCatalog, scored as in the DeepWalk paper.

python -m benchmarks.deepwalk_scores wiki DIR [key.path=value ...]
python -m benchmarks.deepwalk_scores blogcatalog DIR/blogcatalog.mat [key.path=value ...]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import dgl_gahne
from benchmarks.measure import ROOT, show


def scores(vectors: np.ndarray, members: np.ndarray, repeats: int = 10) -> dict[str, str]:
    """A logistic regression a class, on random halves. `members` is [nodes, classes].

    Each node of the other half is given as many of its likeliest classes as it has.
    """
    found: dict[str, list[float]] = {"micro": [], "macro": []}
    for seed in range(repeats):
        train, test = np.array_split(np.random.default_rng(seed).permutation(len(members)), 2)
        odds = np.full((len(test), members.shape[1]), -np.inf)
        for number in np.flatnonzero(members[train].any(axis=0)):
            model = LogisticRegression(solver="newton-cholesky")
            model.fit(vectors[train], members[train, number])
            odds[:, number] = model.decision_function(vectors[test])
        given = (-odds).argsort(axis=1).argsort(axis=1) < members[test].sum(axis=1, keepdims=True)
        for average, values in found.items():
            values.append(100 * f1_score(members[test], given, average=average, zero_division=0))
    return {
        f"{average.title()}-F1": f"{np.mean(values):.2f} ± {np.std(values, ddof=1):.2f}"
        for average, values in found.items()
    }


def memberships(pairs: pd.DataFrame) -> tuple[list[str], np.ndarray]:
    """From the columns node and class: the nodes' ids, and [nodes, classes]."""
    table = pd.crosstab(pairs.iloc[:, 0], pairs.iloc[:, 1])
    return list(map(str, table.index)), table.to_numpy() > 0


def write_blogcatalog(path: Path, folder: Path) -> pd.DataFrame:
    """Writes the tables of configs/blogcatalog.yaml, and returns that of the groups."""
    matrices = scipy.io.loadmat(path, spmatrix=False)
    friends, groups = scipy.sparse.triu(matrices["network"]), matrices["group"].tocoo()
    folder.mkdir(parents=True, exist_ok=True)
    edges = pd.DataFrame({"blogger": friends.row, "friend": friends.col})
    edges.to_csv(folder / "friends.csv", index=False)
    labels = pd.DataFrame({"blogger": groups.row, "group": groups.col})
    labels.to_csv(folder / "groups.csv", index=False)
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("name", choices=["wiki", "blogcatalog"])
    parser.add_argument("data", type=Path)
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    if arguments.name == "wiki":
        root, node_type = arguments.data, "page"
        labels = pd.read_csv(root / "Wiki_category.txt", sep=" ", header=None)
    else:
        root, node_type = ROOT / "runs" / "blogcatalog" / "tables", "blogger"
        labels = write_blogcatalog(arguments.data, root)
    config = ROOT / "configs" / f"{arguments.name}.yaml"
    run = dgl_gahne.train(config, f"data.root={root}", *arguments.overrides)
    ids, members = memberships(labels)
    for name, value in scores(run.embeddings.array(node_type, ids), members).items():
        show(name, value)


if __name__ == "__main__":
    main()
