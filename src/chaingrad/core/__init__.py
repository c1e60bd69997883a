"""The engine. Read it in this order: op, node, arithmetic, backward, value."""
