"""`eval --group NAME=PATTERN`: the runs of one recipe, found by a pattern."""

import collections
import glob
import warnings
from collections.abc import Sequence
from pathlib import Path

from spider_app.cli.agents import AgentName, AgentSpec, is_checkpoint, training_seed

Groups = dict[str, list[str]]  # each recipe's name, with its runs as AGENT arguments


def find(arguments: Sequence[str], agents: Sequence[str]) -> Groups:
    """A name that is given again adds runs to its group."""
    groups: Groups = {}
    for argument in arguments:
        name, _, pattern = argument.partition("=")
        if not name or not pattern:
            raise ValueError(f"--group takes NAME=PATTERN, as in --group mine='runs/a*', not {argument!r}")
        if name in agents:
            raise ValueError(f"{name} names both a group and an agent: give the group another name")
        groups[name] = list(dict.fromkeys([*groups.get(name, []), *_runs(pattern)]))
    return groups


def _runs(pattern: str) -> list[str]:
    """A budget or options after the pattern go to each run. With no wildcard, it is any one agent."""
    source = AgentName.parse(pattern).source
    suffix = pattern.removeprefix(source)
    if source.startswith("~"):  # The quotes that keep a shell from the wildcard keep it from this too.
        source = str(Path(source).expanduser())
    if glob.escape(source) == source or Path(source).exists():
        return [source + suffix]
    if found := sorted(filter(is_checkpoint, glob.glob(source, recursive=True))):  # noqa: PTH207 (it may be absolute)
        return [path + suffix for path in found]
    raise ValueError(f"{source} matches no run folder or checkpoint: check the pattern, and the current folder")


def warn_of_repeats(groups: Groups, specs: Sequence[AgentSpec]) -> None:
    """The intervals take each run for a new seed, which a link, a copy or a run in two groups is not."""
    by_name = {spec.name: spec for spec in specs}
    places = collections.defaultdict(list)
    for group, runs in groups.items():
        for run in runs:
            source, budget, _ = AgentName.parse(run)
            places[by_name[run].fingerprint(), budget, is_checkpoint(source) or source].append(f"{run} in {group}")
    for same in places.values():
        if len(same) > 1:
            warnings.warn(f"{' and '.join(same)} are the same agent, yet count as separate seeds", stacklevel=1)


def warn_of_shared_seeds(groups: Groups) -> None:
    """Runs from one seed differ less than the recipe's runs do, so their group's interval is too narrow."""
    for group, runs in groups.items():
        by_seed = collections.defaultdict(list)
        for run in runs:
            by_seed[training_seed(run)].append(run)
        for seed, same in by_seed.items():
            if seed is not None and len(same) > 1:
                warnings.warn(
                    f"{' and '.join(same)} were trained from one seed, {seed}, so the interval of {group} may be too"
                    " narrow: train each run with a --seed of its own",
                    stacklevel=1,
                )
