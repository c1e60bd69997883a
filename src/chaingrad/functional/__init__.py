"""Derivatives as functions of functions, over nested containers."""
