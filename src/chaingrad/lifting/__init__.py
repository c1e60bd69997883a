"""Running unmodified NumPy code on Values, and knowing what such code reads."""
