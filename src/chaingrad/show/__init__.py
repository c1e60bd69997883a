"""Drawings, the step-through page, explanations and gradient flow."""
