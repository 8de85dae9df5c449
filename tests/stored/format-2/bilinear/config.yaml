# This file trains the run in its own folder, unless you set `output`.
data:
  root: ../data
  cache: null
  sparse_features: true
  numeric_labels: false
  directed:
  - cites
  source: tables
  database: null
  nodes:
    paper:
      file: papers.csv
      table: null
      query: null
      header: null
      skip: 0
      separator: null
      quoting: null
      pad_rows: false
      decimal: null
      encoding: utf-8
      unique_by: null
      time_format: null
      id: id
      features:
      - column: x
        file: null
        kind: null
        list_separator: null
        date_format: null
        encoder: null
        vocabulary: null
      - column: y
        file: null
        kind: null
        list_separator: null
        date_format: null
        encoder: null
        vocabulary: null
      - column: z
        file: null
        kind: null
        list_separator: null
        date_format: null
        encoder: null
        vocabulary: null
      time: null
  edges:
  - file: writes.csv
    table: null
    query: null
    header: null
    skip: 0
    separator: null
    quoting: null
    pad_rows: false
    decimal: null
    encoding: utf-8
    unique_by: null
    time_format: null
    name: writes
    src:
      type: author
      column: src
      list_separator: null
    dst:
      type: paper
      column: dst
      list_separator: null
    weight: null
    split: train
    time: null
    adjacency_list: false
  - file: cites.csv
    table: null
    query: null
    header: null
    skip: 0
    separator: null
    quoting: null
    pad_rows: false
    decimal: null
    encoding: utf-8
    unique_by: null
    time_format: null
    name: cites
    src:
      type: paper
      column: src
      list_separator: null
    dst:
      type: paper
      column: dst
      list_separator: null
    weight: null
    split: train
    time: null
    adjacency_list: false
  - file: tagged.csv
    table: null
    query: null
    header: null
    skip: 0
    separator: null
    quoting: null
    pad_rows: false
    decimal: null
    encoding: utf-8
    unique_by: null
    time_format: null
    name: tagged
    src:
      type: paper
      column: src
      list_separator: null
    dst:
      type: tag
      column: dst
      list_separator: null
    weight: null
    split: train
    time: null
    adjacency_list: false
  labels:
    file: papers.csv
    table: null
    query: null
    header: null
    skip: 0
    separator: null
    quoting: null
    pad_rows: false
    decimal: null
    encoding: utf-8
    unique_by: null
    time_format: null
    type: paper
    id: id
    column: topic
    list_separator: null
    multi_label: null
    classes: null
    time: null
    horizon: null
  split:
    train: 0.6
    valid: 0.2
    test: null
    seed: 0
    column: split
    train_ids: null
    valid_ids: null
    test_ids: null
    valid_from: null
    test_from: null
  unknown_ids: error
  frames: []
  download: []
  as_of: null
task: link
model:
  name: bilinear
  aggregator: gated
  hidden: 32
  layer_width: null
  layers: 2
  order: 1
  attention_width: 128
  dropout: 0.5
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
  fanout: auto
  batch_size: 38
  first_hop: sampled
train:
  epochs: 2
  patience: 13
  keep_by: auto
  tune_decisions: true
  lr: 0.05
  lr_half_life: 13.0
  weight_decay: 0.018
  average_epochs: 3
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
  negatives: 1024
  asymmetric: true
  hops: 2
  not_spread:
  - cites
  relation_loss: 0.0
  community: true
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
