"""The relational network, which reads the "pieces" observation as a graph."""
