"""The data sources of a collection of graphs: the user's tables, and the TU format."""

GRAPH, NODE, KIND = "graph", "node", "kind"
EDGE = NODE, "edge", NODE
MEMBERSHIP = NODE, "in", GRAPH
KIND_OF = NODE, "is", KIND  # absent if the nodes have no kinds
