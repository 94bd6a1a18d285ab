"""The game in a browser: a local server that judges and saves every move, and the page in `static/`."""
