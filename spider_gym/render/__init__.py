"""Pictures of a game, made from plain records. Imports nothing, so that Pillow loads only when something is drawn."""
