"""Methods that learn a table of vectors with no network: random walks and graph2vec."""
