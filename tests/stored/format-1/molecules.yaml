data:
  edges:
    dst: b
    file: bonds.csv
    graph: molecule
    src: a
  labels:
    column: shape
    file: classes.csv
    id: molecule
  nodes:
    file: atoms.csv
    graph: molecule
    id: atom
    kind: element
  source: collection
  root: molecules
export:
  report: false
graph2vec:
  depth: 2
  passes: 3
model:
  hidden: 4
  name: graph2vec
train:
  threads: 1
