# A GloVe or .vec file. Set model.encoder.embedding_dim to its size.
_target_: lightning_dupq.text.vectors.VectorFile
path: ???
