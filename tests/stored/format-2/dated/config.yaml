# This file trains the run in its own folder, unless you set `output`.
data:
  root: ../shop
  cache: null
  sparse_features: true
  numeric_labels: true
  directed: []
  source: tables
  database: null
  nodes:
    order:
      file: orders.csv
      table: null
      query: null
      header: null
      skip: 0
      separator: null
      quoting: null
      decimal: null
      encoding: utf-8
      unique_by: null
      time_format: null
      id: id
      features:
      - column: amount
        file: null
        kind: null
        list_separator: null
        date_format: null
        encoder: null
        vocabulary: null
      - column: kind
        file: null
        kind: null
        list_separator: null
        date_format: null
        encoder: null
        vocabulary: null
      time: at
    user:
      file: users.csv
      table: null
      query: null
      header: null
      skip: 0
      separator: null
      quoting: null
      decimal: null
      encoding: utf-8
      unique_by: null
      time_format: null
      id: id
      features:
      - column: age
        file: null
        kind: null
        list_separator: null
        date_format: null
        encoder: null
        vocabulary: null
      time: at
  edges:
  - file: orders.csv
    table: null
    query: null
    header: null
    skip: 0
    separator: null
    quoting: null
    decimal: null
    encoding: utf-8
    unique_by: null
    time_format: null
    name: placed
    src:
      type: user
      column: a
      list_separator: null
    dst:
      type: order
      column: id
      list_separator: null
    weight: null
    split: train
    time: null
    adjacency_list: false
  - file: views.csv
    table: null
    query: null
    header: null
    skip: 0
    separator: null
    quoting: null
    decimal: null
    encoding: utf-8
    unique_by: null
    time_format: null
    name: viewed
    src:
      type: user
      column: a
      list_separator: null
    dst:
      type: item
      column: b
      list_separator: null
    weight: weight
    split: train
    time: at
    adjacency_list: false
  - file: friends.csv
    table: null
    query: null
    header: null
    skip: 0
    separator: null
    quoting: null
    decimal: null
    encoding: utf-8
    unique_by: null
    time_format: null
    name: knows
    src:
      type: user
      column: a
      list_separator: null
    dst:
      type: user
      column: b
      list_separator: null
    weight: null
    split: train
    time: at
    adjacency_list: false
  labels:
    file: labels.csv
    table: null
    query: null
    header: null
    skip: 0
    separator: null
    quoting: null
    decimal: null
    encoding: utf-8
    unique_by: null
    time_format: null
    type: user
    id: id
    column: y
    list_separator: null
    multi_label: null
    classes: null
    time: time
    horizon: 20.0
  split:
    train: 0.6
    valid: 0.2
    test: null
    seed: 0
    column: null
    train_ids: null
    valid_ids: null
    test_ids: null
    valid_from: '2021-05-01'
    test_from: '2021-06-10'
  unknown_ids: error
  frames: []
  download: []
  as_of: null
task: regression
model:
  name: gahne
  aggregator: gated
  hidden: 4
  layer_width: 4
  layers: 2
  order: 1
  attention_width: 128
  dropout: 0.3
  own_features: true
  own_layer: false
  label_share: 0.0
  label_inputs: folds
  branches: both
  channel: null
  inputs: learned
  structure_width: 128
  heads: 8
  metapaths: []
sampling:
  fanout: 3
  batch_size: 32
  first_hop: sampled
train:
  epochs: 2
  patience: 60
  keep_by: auto
  tune_decisions: true
  lr: 0.01
  lr_half_life: 60.0
  weight_decay: 0.067
  average_epochs: 1
  seed: 0
  precision: auto
  device: cpu
  threads: 1
  checkpoint_seconds: 300.0
  timeout_seconds: 600.0
  start_from: null
  tensorboard: false
link:
  relations: null
  valid: 0.05
  test: 0.05
  restore: true
  negatives: 256
  asymmetric: true
  hops: 2
  community: false
walks:
  per_node: auto
  length: 40
  window: 5
  negatives: 5
  p: 1.0
  q: 1.0
graph2vec:
  depth: 3
  min_graphs: 2
  passes: auto
export:
  types: null
  formats:
  - parquet
  probabilities: false
  report: false
  batch_size: 8192
