"""The column graph, and the records that it is made of."""
