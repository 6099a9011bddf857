"""The half that answers: encoders, views and the fitted ranker. Nothing here imports torch."""
