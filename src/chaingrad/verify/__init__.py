"""Checking a derivation: references, comparison, diagnosis and the report."""
