"""Cleaning, words and word vectors."""
