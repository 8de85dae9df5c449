# The paper's four ablations, of the gated model.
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
  gated: {model.aggregator: gated}
  mean aggregator: {model.aggregator: mean}
  no whole graph: {model.branches: channels}
  whole graph twice: {model.branches: whole_twice}
  best single channel:
    datasets:
      dblp: {grid: {model.channel: [written_by, published_at, mentions]}}
      yelp: {grid: {model.channel: [reviewed_by, offers, rated, takes]}}
      movielens: {grid: {model.channel: [directed_by, written_by, tagged, rates]}}
seeds: 5
search_seeds: 2
rank_by: micro_f1@80
scores: [macro_f1@40, micro_f1@40, nmi, ari]
