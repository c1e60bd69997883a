"""A graph as a straight-line NumPy program: traced values, the tape, passes over it, source."""
