"""From draws to findings."""
