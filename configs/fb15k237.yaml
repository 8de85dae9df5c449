# FB15k-237: a knowledge graph of 14,541 entities and 237 relations, on its published split.
# Data: Toutanova and Chen 2015.
# The files are downloaded on first use; `data.root=DIR` reads them from a folder instead.
data:
  source: tables
  edges:
    - &triples
      name: {column: 1}
      file: train.txt
      header: false
      src: {type: entity, column: 0}
      dst: {type: entity, column: 2}
    - {<<: *triples, file: valid.txt, split: valid}
    - {<<: *triples, file: test.txt, split: test}
  directed: all
  download:
    - url: https://raw.githubusercontent.com/TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca/FB15k-237.tar.gz
      sha256: 311df7930f842a02979eaa7a802484a6afe62303c07f915f1e6edbc30cbe05e8
