# The paper's four sensitivity curves.
datasets:
  dblp: ../dblp.yaml
settings:  # the paper's model and training
  model.label_share: 0
  model.own_features: false
  model.inputs: learned
  train.average_epochs: 1
  train.keep_by: micro_f1
  train.tune_decisions: false
  model.aggregator: attention
curves:
  model.hidden: [16, 32, 64, 128]
  model.attention_width: [32, 64, 128, 256]
  model.layers: [1, 2, 3, 4]
  model.order: [1, 2, 3]
seeds: 3
scores: [nmi, ari]
