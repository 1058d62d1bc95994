"""Training networks to stand in for the exact solver."""
