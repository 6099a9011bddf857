# @package _global_
defaults:
  - insuranceqa
  - override /model/encoder: lstm_cnn
