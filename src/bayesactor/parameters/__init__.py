"""Names, domains and priors, as data. Nothing here imports JAX, so input errors are instant."""
