"""Posteriors over perception, priors, motor noise and costs from a table of trials."""
