_target_: lightning_dupq.text.vectors.FastText
epochs: 5
subwords: false
smoothing: null
