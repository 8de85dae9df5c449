# MAG240M (Hu et al. 2021, OGB-LSC): predict the arXiv subject of papers.
# It needs about 1.6 TB of disk and 460 GB of memory; docs/scaling.md has the sizes, and settings for
# a smaller host. `data.root=DIR` reads DIR/mag240m_kddcup2021.
data:
  source: ogb
  name: mag240m
# As on ogbn-mag, the leaders add propagated labels and structural embeddings to the features.
model: {inputs: structure, structure_width: 64, label_share: learned, hidden: 256, layer_width: 64}
# The exact first hop would take another 1 TB.
sampling: {fanout: [15, 25], batch_size: 1024, first_hop: sampled}
train: {epochs: 30, lr: 0.003, keep_by: accuracy, tune_decisions: false}  # OGB ranks by accuracy
