"""Analyses: they read IR and return values, and never change it."""
