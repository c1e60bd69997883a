"""Derivatives as formulas: the rules run on symbols, and the result is simplified and written."""

from chaingrad.formulas import cholesky, library, meanings, selections  # noqa: F401  (they fill the tables)
