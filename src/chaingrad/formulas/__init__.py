"""Derivatives as formulas: the rules run on symbols, and the result is simplified and written."""

from chaingrad.formulas import library, meanings, selections  # noqa: F401  (they fill the tables)
