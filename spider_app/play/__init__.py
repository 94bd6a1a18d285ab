"""The game in a browser: a local server that checks and saves every move, and the page in `static/`."""
