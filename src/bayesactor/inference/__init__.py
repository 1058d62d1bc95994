"""From trials to draws: pooling, sampling, diagnostics, and the Fit with its file."""
