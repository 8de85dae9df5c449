"""The rival on debian: logistic regression on TF-IDF words and neighbours' ids, from the tables.

python -m benchmarks.debian_logistic DATA [labels ...]

C and the weight of the words are chosen on validation.
"""

import argparse
from itertools import product
from pathlib import Path

import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from benchmarks.measure import show

STRENGTHS, WORD_WEIGHTS = (10, 100, 1000, 10_000), (1, 2, 3, 5)


def neighbour_blocks(folder: Path, packages: pd.DataFrame) -> list[sparse.csr_matrix]:
    lists = [packages[column].map(lambda name: [str(name)]) for column in ("source", "maintainer")]
    for relation in ("depends", "recommends"):
        edges = pd.read_parquet(folder / f"{relation}.parquet")
        ends = pd.concat([edges, edges.rename(columns={"package": "target", "target": "package"})])
        others = ends.groupby("package")["target"].agg(list).to_dict()
        lists.append([[name, *others.get(name, [])] for name in packages["package"]])
    return [TfidfVectorizer(analyzer=list).fit_transform(each) for each in lists]


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("shared", type=Path)
    parser.add_argument("labels", nargs="*", default=[2000, 4001, 35000])
    options = parser.parse_args()
    packages = pd.read_parquet(options.shared / "debian" / "packages.parquet")
    words = TfidfVectorizer(sublinear_tf=True).fit_transform(packages["description"].fillna(""))
    ids, truth = neighbour_blocks(options.shared / "debian", packages), packages["section"]
    for labels in options.labels:
        splits = packages[f"split_{labels}"].to_numpy(na_value="")
        train, valid, test = (splits == name for name in ("train", "valid", "test"))
        found = {}
        for weight, strength in product(WORD_WEIGHTS, STRENGTHS):
            inputs = sparse.hstack([weight * words, *ids], "csr", "float32")
            inputs = inputs[:, inputs[train].getnnz(axis=0) > 0]
            model = LogisticRegression(C=strength, max_iter=300, tol=1e-5).fit(
                inputs[train], truth[train]
            )
            found[weight, strength] = (
                model.score(inputs[valid], truth[valid]),
                model.score(inputs[test], truth[test]),
                f1_score(truth[test], model.predict(inputs[test]), average="macro"),
            )
        best = max(found, key=lambda choice: found[choice][0])
        scores = "valid {:.2%}, test {:.2%}, Macro-F1 {:.2%}".format(*found[best])
        show(f"{labels} labels: word weight {best[0]}, C = {best[1]}", scores)


if __name__ == "__main__":
    main()
