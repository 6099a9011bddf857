_target_: lightning_dupq.models.Pretrained
name: sentence-transformers/all-MiniLM-L6-v2
pooling: auto
max_tokens: 256
