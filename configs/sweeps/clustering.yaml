# The paper's clustering table. It shares its runs with classification.yaml.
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
scores: [nmi, ari]
