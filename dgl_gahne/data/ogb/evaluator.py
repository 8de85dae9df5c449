"""Scores as OGB's leaderboards compute them."""

import numpy as np

from dgl_gahne.data.ogb.dataset import import_ogb

_EDGES_IN_CHUNK = 1 << 15  # the Evaluator takes 9 bytes for each wrong answer that it is given


def official_accuracy(name: str, truth: np.ndarray, predicted: np.ndarray) -> float:
    """OGB's accuracy on the data set `name`, from two [nodes] arrays of class numbers."""
    if name == "mag240m":
        evaluator, shape = import_ogb("lsc").MAG240MEvaluator(), [-1]
    else:
        evaluator, shape = import_ogb("nodeproppred").Evaluator(name), [-1, 1]
    # Copied, because torch warns about read-only arrays.
    columns = {"y_true": np.array(truth), "y_pred": np.array(predicted)}
    scores = evaluator.eval({key: column.reshape(shape) for key, column in columns.items()})
    return float(scores["acc"])


def official_link_scores(
    name: str, true_scores: np.ndarray, wrong_scores: np.ndarray
) -> dict[str, float]:
    """OGB's mean scores for true edges [edges], each ranked among its wrong ones [edges, count]."""
    import torch

    evaluator = import_ogb("linkproppred").Evaluator(name)
    # As tensors: its branch for NumPy arrays raises a TypeError.
    true, wrong = (torch.from_numpy(s).split(_EDGES_IN_CHUNK) for s in (true_scores, wrong_scores))
    parts = [
        evaluator.eval({"y_pred_pos": own, "y_pred_neg": rivals})
        for own, rivals in zip(true, wrong, strict=True)
    ]
    return {
        key: float(torch.cat([part[f"{key}_list"] for part in parts]).double().mean())
        for key in ("mrr", "hits@1", "hits@3", "hits@10")
    }
