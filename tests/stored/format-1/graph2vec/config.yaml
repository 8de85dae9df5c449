data:
  root: ../molecules
  cache: null
  directed: []
  split:
    train: 0.6
    valid: 0.2
    test: null
    seed: 0
    column: null
    train_ids: null
    valid_ids: null
    test_ids: null
  download: []
  source: collection
  edges:
    file: bonds.csv
    header: null
    skip: 0
    separator: null
    quoting: null
    decimal: null
    encoding: utf-8
    unique_by: null
    graph: molecule
    src: a
    dst: b
  nodes:
    file: atoms.csv
    header: null
    skip: 0
    separator: null
    quoting: null
    decimal: null
    encoding: utf-8
    unique_by: null
    graph: molecule
    id: atom
    kind: element
  labels:
    file: classes.csv
    header: null
    skip: 0
    separator: null
    quoting: null
    decimal: null
    encoding: utf-8
    unique_by: null
    type: graph
    id: molecule
    column: shape
    list_separator: null
    multi_label: null
    classes: null
task: auto
model:
  name: graph2vec
  aggregator: gated
  hidden: 4
  layers: 2
  order: 1
  attention_width: 128
  dropout: 0.5
  own_features: true
  label_share: auto
  branches: both
  channel: null
  inputs: auto
  heads: 8
  metapaths: []
sampling:
  fanout: auto
  batch_size: auto
  first_hop: exact
train:
  epochs: 3
  patience: 30
  lr: 0.01
  weight_decay: auto
  average_epochs: auto
  seed: 0
  precision: auto
  device: auto
  threads: 1
  checkpoint_seconds: 300.0
  timeout_seconds: 600.0
  tensorboard: false
link:
  relations: null
  valid: 0.05
  test: 0.05
  negatives: 256
walks:
  per_node: auto
  length: 40
  window: 5
  negatives: 5
  p: 1.0
  q: 1.0
graph2vec:
  depth: 2
  min_graphs: 2
  passes: 3
export:
  types: null
  formats:
  - parquet
  report: false
  batch_size: 8192
output: /original/graph2vec
