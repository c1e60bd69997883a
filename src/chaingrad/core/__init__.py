"""Records, the graph, the backward pass and Value. Read record, node, backward and value."""

from chaingrad.core import scalars as scalars
