"""Plain torch: encoders, miners, losses and adversaries."""
