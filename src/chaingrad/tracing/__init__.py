"""A graph as a straight-line NumPy program: tape, simplify, source, runner, program."""
