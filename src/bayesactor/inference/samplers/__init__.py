"""Drawing from the posterior (docs/numerics.md, "Sampling")."""
