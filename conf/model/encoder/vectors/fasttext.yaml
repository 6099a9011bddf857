_target_: lightning_dupq.text.vectors.FastText
epochs: 5
subwords: true
smoothing: null  # a number such as 1e-3 centres the vectors and shrinks those of common words
