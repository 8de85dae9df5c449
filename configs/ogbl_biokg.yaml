# ogbl-biokg (Hu et al. 2020, Open Graph Benchmark): predict links of 51 biomedical relations.
# It is downloaded on first use; `data.root=DIR` reads DIR/ogbl_biokg instead.
data:
  source: ogb
  name: ogbl-biokg
task: link
