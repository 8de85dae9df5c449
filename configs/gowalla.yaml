# Gowalla check-ins: which places will a user visit? The validation pairs are drawn from train.txt.
# Data: Cho, Myers and Leskovec 2011. Split: He et al. 2020 (LightGCN).
# The files are downloaded on first use; `data.root=DIR` reads them from a folder instead.
data:
  source: tables
  edges:
    - &visits
      name: visits
      file: train.txt
      adjacency_list: true
      src: {type: user, column: 0}
      dst: {type: place, column: 1}
    - {<<: *visits, file: test.txt, split: test}
  download:
    - url: https://raw.githubusercontent.com/maenzhier/grecx_datasets/408a608130c78647f454b1f0a644fc3e2eee9aeb/gowalla/light_gcn_gowalla.zip
      sha256: f355ac556356101821d3fceb5b1ed6d50e1d2e437ab269fd604de3deb8a65f09
      folder: light_gcn_gowalla
