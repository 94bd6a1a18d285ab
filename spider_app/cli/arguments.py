"""Lets one `--suits` take several values, which Typer has no setting for."""

import re
from typing import Any

from typer.core import TyperGroup

_FLAG = "--suits"
_NUMBERS = re.compile(r"[0-9]+(,[0-9]+)*,?")


class SuitsGroup(TyperGroup):
    """Reads `--suits 1 2 4`, or `1,2,4`, as the flag three times, for any command that declares `suits: list[int]`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command: Any = self
        for word in args:
            command = getattr(command, "commands", {}).get(word, command)
        several = any(_FLAG in parameter.opts and parameter.multiple for parameter in command.params)
        return super().parse_args(ctx, _repeat_flag(args) if several else args)


def _repeat_flag(args: list[str]) -> list[str]:
    words: list[str] = []
    listing = False
    for index, arg in enumerate(args):
        if arg == "--":
            return words + args[index:]
        for word in arg.split("=", 1) if arg.startswith(_FLAG + "=") else [arg]:
            if listing and _NUMBERS.fullmatch(word):
                for number in word.rstrip(",").split(","):
                    words += [number] if words[-1] == _FLAG else [_FLAG, number]
            else:
                listing = word == _FLAG
                words.append(word)
    return words
