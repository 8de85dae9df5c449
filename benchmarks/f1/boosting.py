"""The rival: scikit-learn's gradient boosting on each driver's own history up to the row's time."""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error, roc_auc_score

from benchmarks.f1.tables import TEST_FROM, VALID_FROM

RACES = (1, 3, 10, 30)  # the latest, over which each column is averaged
DEPTHS, ROUNDS = (2, 4, 6), (50, 150, 400)


def history(results: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    results = results.sort_values("at").assign(dnf=lambda table: (table.statusId != 1) * 1.0)
    drivers = results.groupby("driverId")
    past = results[["driverId", "at"]].assign(races=drivers.cumcount() + 1)
    for column, count in product(("dnf", "positionOrder", "grid", "points", "laps"), RACES):
        past[f"{column}_{count}"] = drivers[column].rolling(count, 1).mean().droplevel(0)
    asked = rows[["driverId", "time"]].astype({"time": past["at"].dtype})
    found = pd.merge_asof(asked, past, left_on="time", right_on="at", by="driverId")
    found["pause"] = (found.time - found["at"]).dt.days
    return found.drop(columns=["driverId", "time", "at"])


def boosting_scores(tables: dict[str, pd.DataFrame], task: str) -> dict[str, float]:
    """ROC AUC or MAE on each held-out split. The depth and the rounds are chosen on validation."""
    rows = tables[task]
    inputs, truth = history(tables["results"], rows), rows[task]
    train, test = rows.time < VALID_FROM, rows.time >= TEST_FROM
    splits, found = {"valid": ~train & ~test, "test": test}, []
    for depth, rounds in product(DEPTHS, ROUNDS):
        settings = {"max_depth": depth, "max_iter": rounds, "learning_rate": 0.05}
        if task == "dnf":
            model = HistGradientBoostingClassifier(early_stopping=False, **settings)
            predicted = model.fit(inputs[train], truth[train]).predict_proba(inputs)[:, 1]
        else:
            model = HistGradientBoostingRegressor(
                "absolute_error", early_stopping=False, **settings
            )
            predicted = model.fit(inputs[train], truth[train]).predict(inputs)
        score = roc_auc_score if task == "dnf" else mean_absolute_error
        found.append({name: score(truth[own], predicted[own]) for name, own in splits.items()})
    choose = np.argmax if task == "dnf" else np.argmin
    return found[choose([scores["valid"] for scores in found])]
