defaults:
  - bilstm
  - override vectors: weighted_fasttext

embedding_dim: 100
