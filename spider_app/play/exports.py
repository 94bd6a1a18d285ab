"""Saved games as replay files."""

import io
import json
import zipfile
from collections.abc import Iterable, Sequence

from spider_app.play.saves import Save


def file_name(save: Save) -> str:
    return f"game-{save.id}-{save.suits}suit-deal-{save.deal}.json"


def replay_bytes(save: Save) -> bytes:
    return json.dumps(save.replay().to_dict(), separators=(",", ":")).encode() + b"\n"


def archive(saves: Iterable[Save], held_back: Sequence[Save]) -> bytes:
    """A zip file of replays, whose comment tells of the games of the deal in play, which are `held_back`.

    A damaged game gives a note in its place, and does not hold up the others.
    """
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as files:
        if held_back:
            files.comment = f"Games held back while deal {held_back[0].deal} is in play: {len(held_back)}".encode()
        for save in saves:
            try:
                files.writestr(file_name(save), replay_bytes(save))
            except ValueError as error:
                files.writestr(f"game-{save.id}-damaged.txt", f"{error}\n")
    return content.getvalue()
