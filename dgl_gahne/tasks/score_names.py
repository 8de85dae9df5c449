"""The names of scores in files, and their titles in tables. It imports nothing heavy."""

KNN_PERCENTS = (20, 40, 60, 80)
_AVERAGES = {"macro": "Macro-F1", "micro": "Micro-F1"}


def knn_name(average: str, percent: int) -> str:
    return f"{average}_f1@{percent}"


CLASSIFIER_SCORES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "micro_f1": "Micro-F1"}
RANKING_SCORES = {"roc_auc": "ROC AUC", "average_precision": "Average precision"}
REGRESSION_SCORES = {"mae": "MAE", "rmse": "RMSE", "r2": "R²"}
KNN_SCORES = {
    knn_name(average, percent): f"KNN {title} {percent}%"
    for average, title in _AVERAGES.items()
    for percent in KNN_PERCENTS
}
CLUSTERING_SCORES = {"nmi": "K-means NMI", "ari": "K-means ARI"}
HITS = (1, 3, 10)
LIST_LENGTHS = (10, 20)
EDGE_SCORES = {"mrr": "MRR", **{f"hits@{k}": f"Hits@{k}" for k in HITS}, "auc": "AUC"}
LIST_SCORES = {f"{n.lower()}@{k}": f"{n}@{k}" for n in ("Recall", "NDCG") for k in LIST_LENGTHS}
LINK_SCORES = EDGE_SCORES | LIST_SCORES
TITLES = CLASSIFIER_SCORES | RANKING_SCORES | KNN_SCORES | CLUSTERING_SCORES | LINK_SCORES
