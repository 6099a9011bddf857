# Many epochs, since the bundled sample has so little text.
defaults:
  - fasttext

epochs: 100
smoothing: 1e-2
