# The paper's t-SNE comparison of DBLP's authors.
datasets:
  dblp: ../dblp.yaml
settings:  # the paper's model and training
  model.label_share: 0
  model.own_features: false
  model.inputs: learned
  train.average_epochs: 1
  train.keep_by: micro_f1
  train.tune_decisions: false
variants:
  GCN: {model.name: gcn}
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
  attention: {model.aggregator: attention}
seeds: 1
rank_by: micro_f1@80
tsne: true
