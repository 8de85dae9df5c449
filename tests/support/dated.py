"""A small shop as dated tables, in which a user's next label follows from their recent orders."""

import numpy as np
import pandas as pd
import yaml

START = pd.Timestamp("2021-01-01")
VALID_FROM, TEST_FROM = "2021-05-01", "2021-06-10"


def day(number):
    return START + pd.to_timedelta(number, unit="D")


def shop(users=30, orders=600, seed=0, first_day=0, prefix=""):
    """Orders are dated nodes, views and friendships dated edges, and items have no table."""
    rng, names = np.random.default_rng(seed), np.array([f"{prefix}u{i}" for i in range(users)])
    items = np.array([f"{prefix}i{i}" for i in range(12)])

    def dates(count):
        return day(rng.integers(first_day, 220, count))

    def links(sources, targets, count):
        ends = {"a": rng.choice(sources, count), "b": rng.choice(targets, count)}
        return pd.DataFrame(ends | {"at": dates(count), "weight": rng.integers(1, 4, count)})

    joined = day(first_day + 50 * (np.arange(users) % 10 == 0))  # after their first label rows
    tables = {
        "users": pd.DataFrame({"id": names, "age": rng.normal(size=users), "at": joined}),
        "orders": links(names, items, orders).assign(
            id=[f"{prefix}o{i}" for i in range(orders)],
            amount=rng.normal(size=orders),
            kind=rng.choice([f"{prefix}web", f"{prefix}shop"], orders),
        ),
        "views": links(names, items, 2 * orders),
        "friends": links(names, names, 3 * users),
    }
    bought, rows = tables["orders"], []
    for time in day(np.arange(first_day + 20, 220, 20)):
        recent = bought[(bought["at"] <= time) & (bought["at"] > time - pd.Timedelta(days=20))]
        spent = recent.groupby("a").amount.mean().reindex(names, fill_value=0)
        rows.append(pd.DataFrame({"id": names, "time": time, "y": spent.to_numpy()}))
    return tables | {"labels": pd.concat(rows, ignore_index=True)}


def edge(name, file, src, dst, **more):
    ends = [{"type": kind, "column": column} for kind, column in (src, dst)]
    return {"name": name, "file": f"{file}.csv", "src": ends[0], "dst": ends[1], **more}


def write_shop(folder, tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    data = {
        "nodes": {
            "user": {"file": "users.csv", "id": "id", "features": ["age"], "time": "at"},
            "order": {
                "file": "orders.csv",
                "id": "id",
                "features": ["amount", "kind"],
                "time": "at",
            },
        },
        "edges": [
            edge("placed", "orders", ("user", "a"), ("order", "id")),
            edge("viewed", "views", ("user", "a"), ("item", "b"), time="at", weight="weight"),
            edge("knows", "friends", ("user", "a"), ("user", "b"), time="at"),
        ],
        "labels": {"file": "labels.csv", "type": "user", "id": "id", "column": "y", "time": "time"},
        "split": {"valid_from": VALID_FROM, "test_from": TEST_FROM},
    }
    sections = {
        "task": "regression",
        "model": {"hidden": 8},
        "sampling": {"batch_size": 32, "fanout": 3},
        "train": {"epochs": 2, "threads": 1, "device": "cpu"},
        "export": {"report": False},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump({"data": data} | sections))
    return folder / "config.yaml"


def cut(tables, time):
    """The tables as someone had them at that time."""
    past = {n: t[t["at" if "at" in t else "time"] <= time] for n, t in tables.items()}
    past["orders"] = past["orders"].assign(a=lambda t: t.a.where(t.a.isin(past["users"].id)))
    for name, columns in {"views": "a", "friends": "ab", "labels": ["id"]}.items():
        past[name] = past[name][past[name][list(columns)].isin(set(past["users"].id)).all(axis=1)]
    return past


def another_future(tables, time, seed):
    """Equal up to `time`. After it all differs: users, items, categories, amounts and labels."""
    first_day, rng = (time - START).days + 1, np.random.default_rng(seed)
    same_users, newcomers = shop(seed=seed, first_day=first_day), shop(9, 90, seed, first_day, "A")
    same_users["orders"] = same_users["orders"].assign(id=lambda t: "x" + t.id, amount=1e4)
    same_users["users"] = same_users["users"][:0]
    changed = {}
    for name, past in cut(tables, time).items():
        rows = pd.concat([past, same_users[name], newcomers[name]], ignore_index=True)
        # New rows stand anywhere among the old ones, which keep their order.
        places = np.append(np.arange(len(past)), rng.uniform(-1, len(past), len(rows) - len(past)))
        changed[name] = rows.iloc[np.argsort(places)]
    return changed
