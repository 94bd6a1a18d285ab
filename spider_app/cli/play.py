"""`spider-gym play`: start the server of the browser game."""

import contextlib
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from spider_app.cli.common import err, note
from spider_gym.checks import extra


def play(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The port; 0 takes any free one.")] = 8104,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Print the address, and open no browser.")] = False,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where games are saved.", show_default="your data folder")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="IP", help="The address to listen on. To play from a phone, give this computer's.")
    ] = "127.0.0.1",
) -> None:
    """Play in your browser, with hints from the planner. Every move is saved."""
    with extra("play"):
        from spider_app.play.server import default_folder, open_server

    folder = (data_dir or default_folder()).expanduser().absolute()
    with contextlib.ExitStack() as stack:
        with err.status("Starting. The first time takes longer, to compile the rules."):
            server = stack.enter_context(open_server(folder, host, port))
        for notice in server.table.notices:
            note(notice)
        if not server.is_private:
            note(f"There is no password: anyone who can reach {host} can play and read your games.")
        typer.echo(f"Playing at {server.url}")
        note(f"Games are saved in {folder}. Ctrl-C stops the server.")
        if not no_browser:
            # Some browsers keep `open` waiting until they are closed.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.run([server.listener])
