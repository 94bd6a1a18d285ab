"""The classic advice, with a short search."""
