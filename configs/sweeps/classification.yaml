# Table II of the GAHNE paper (Li, Wen, Qian and Wang 2020), with its figures.
datasets:
  dblp: ../dblp.yaml
  yelp: ../yelp.yaml
  movielens: ../movielens.yaml
settings:  # the paper's model and training
  model.label_share: 0
  model.own_features: false
  model.inputs: learned
  train.average_epochs: 1
  train.keep_by: micro_f1
  train.tune_decisions: false
  model.aggregator: gated
variants:
  GCN: {model.name: gcn}
  GAT: {model.name: gat}
  HAN:
    model.name: han
    model.layers: 1
    grid: {model.attention_width: [1, 128]}  # at 128 it tends to settle on one meta-path
    datasets:
      dblp:
        model.metapaths:
          - [author, paper, author]
          - [author, paper, term, paper, author]
          - [author, paper, venue, paper, author]
      yelp:
        model.metapaths:
          - [business, user, business]
          - [business, service, business]
          - [business, stars, business]
          - [business, reservation, business]
      movielens:
        model.metapaths:
          - [movie, director, movie]
          - [movie, writer, movie]
          - [movie, tag, movie]
          - [movie, user, movie]
  DHNE: {model.name: dhne}
  R-GCN: {model.name: rgcn}
  attention: {model.aggregator: attention}
  gated: {model.aggregator: gated}
  pooling: {model.aggregator: pooling}
seeds: 5
search_seeds: 2
rank_by: micro_f1@80
scores:
  [macro_f1@20, macro_f1@40, macro_f1@60, macro_f1@80,
   micro_f1@20, micro_f1@40, micro_f1@60, micro_f1@80]
published:
  dblp:
    GAT: [93.53, 93.42, 93.58, 93.35, 94.02, 93.88, 94.04, 93.88]
    HAN: [92.58, 92.28, 92.00, 92.70, 92.14, 92.78, 92.54, 93.20]
    GCN: [92.31, 92.25, 92.67, 92.52, 92.82, 92.74, 93.16, 92.86]
    DHNE: [92.27, 92.34, 92.76, 92.53, 92.95, 92.99, 93.42, 93.00]
    attention: [94.17, 94.10, 94.63, 94.28, 94.43, 94.45, 94.70, 94.54]
    gated: [94.32, 94.46, 94.52, 94.48, 94.72, 94.83, 94.96, 94.77]
    pooling: [93.23, 93.31, 93.54, 93.57, 93.69, 93.76, 93.99, 93.90]
  yelp:
    GAT: [68.68, 70.21, 71.02, 70.82, 75.31, 76.25, 76.93, 76.67]
    HAN: [69.58, 70.33, 69.83, 70.91, 75.17, 75.17, 75.38, 75.93]
    GCN: [71.96, 73.00, 72.57, 73.80, 76.85, 77.35, 77.11, 77.94]
    DHNE: [70.93, 72.18, 72.45, 71.42, 76.86, 77.63, 77.61, 77.15]
    attention: [72.25, 74.16, 74.18, 74.61, 77.25, 78.69, 78.70, 78.93]
    gated: [72.08, 73.24, 73.05, 73.40, 77.33, 78.02, 77.58, 78.05]
    pooling: [72.96, 74.89, 74.12, 75.99, 77.65, 78.85, 78.38, 79.77]
  movielens:
    GAT: [58.64, 60.42, 60.05, 61.01, 60.38, 61.92, 61.63, 62.50]
    HAN: [52.24, 52.26, 52.42, 53.69, 54.85, 55.12, 55.45, 55.70]
    GCN: [59.61, 60.64, 61.38, 61.74, 60.88, 61.86, 62.53, 63.03]
    DHNE: [57.67, 58.58, 57.57, 60.14, 58.96, 59.87, 58.88, 61.46]
    attention: [60.89, 62.18, 62.28, 62.79, 62.27, 63.57, 63.32, 64.13]
    gated: [60.58, 61.73, 61.39, 62.85, 61.99, 63.08, 62.64, 63.95]
    pooling: [62.39, 62.50, 62.68, 64.12, 63.45, 63.55, 63.66, 65.23]
