_target_: lightning_dupq.nn.encoders.Transformer
name: google-bert/bert-base-uncased
pooling: first  # or mean, or auto
trained_layers: 4  # from the top; null trains everything
max_tokens: 256
recompute: false  # gradient caching
