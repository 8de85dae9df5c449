# ogbn-mag (Hu et al. 2020, Open Graph Benchmark): predict each paper's venue.
# It is downloaded on first use; `data.root=DIR` reads DIR/ogbn_mag instead.
data:
  source: ogb
  name: ogbn-mag
# The leaders on this graph all add propagated labels and structural embeddings of every node to the
# papers' features, and end in a wide perceptron.
model: {inputs: structure, label_share: learned, hidden: 256, layer_width: 64, dropout: 0.3}
train: {epochs: 30, keep_by: accuracy, tune_decisions: false}  # OGB ranks by accuracy
