# For the bundled sample.
defaults:
  - bilstm
  - override vectors: sample_fasttext

embedding_dim: 64
hidden: 64
