"""What Typer has no setting for: one `--suits` takes several values, and an option is never another's value."""

import re
from itertools import pairwise, takewhile
from typing import Any

from typer.core import TyperGroup, TyperOption

_FLAG = "--suits"
_NUMBERS = re.compile(r"[0-9]+(,[0-9]+)*,?")


class SuitsGroup(TyperGroup):
    """Reads `--suits 1 2 4`, or `1,2,4`, as the flag three times, for any command that declares `suits: list[int]`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command: Any = self
        for word in args:
            command = getattr(command, "commands", {}).get(word, command)
        _check_values_given([each for each in command.get_params(ctx) if isinstance(each, TyperOption)], args)
        several = any(_FLAG in parameter.opts and parameter.multiple for parameter in command.params)
        return super().parse_args(ctx, _repeat_flag(args) if several else args)


def _check_values_given(options: list[TyperOption], args: list[str]) -> None:
    """Typer would take the second word of `--out --json` for a folder."""
    by_flag = {flag: option for option in options for flag in (*option.opts, *option.secondary_opts)}
    for flag, value in pairwise(takewhile(lambda word: word != "--", args)):
        if flag in by_flag and not by_flag[flag].is_flag and value.partition("=")[0] in by_flag:
            raise ValueError(f"{flag} needs a value before {value}. If that is its value, write {flag}={value}")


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
