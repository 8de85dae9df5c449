data:
  edges:
  - dst:
      column: dst
      type: paper
    file: writes.csv
    name: writes
    src:
      column: src
      type: author
  - dst:
      column: dst
      type: paper
    file: cites.csv
    name: cites
    src:
      column: src
      type: paper
  - dst:
      column: dst
      type: tag
    file: tagged.csv
    name: tagged
    src:
      column: src
      type: paper
  labels:
    column: topic
    file: papers.csv
    id: id
    type: paper
  nodes:
    paper:
      features:
      - x
      - y
      - z
      file: papers.csv
      id: id
  split:
    column: split
  root: data
export:
  report: false
model:
  hidden: 4
train:
  device: cpu
  epochs: 2
  threads: 1
