"""Findings as text, tables, figures and a page."""
