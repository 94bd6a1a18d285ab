"""The published tables on training. Importing this adds them to `tables.TABLES`."""

from collections.abc import Iterable

from spider_agents.training.declarations import Declaration, declared
from spider_agents.training.settings import ImitateSettings, PlannerSettings, PolicySettings, PpoSettings, Settings
from tables import _table, published


def _own(kind: type[Settings], base: type[Settings]) -> list[Declaration]:
    """The settings that `kind` adds to `base`, or declares otherwise."""
    inherited = {(each.name, each.default_text) for each in declared(base)}
    return [each for each in declared(kind) if (each.name, each.default_text) not in inherited]


def _settings(settings: Iterable[Declaration]) -> str:
    rows = [
        [", ".join(f"`{flag}`" for flag in each.flags) + " †" * each.adjustable, each.default_text, each.help]
        for each in settings
        if each.has_flag
    ]
    return _table(["option", "default", "meaning"], rows) + (
        "\n\n† A resumed run may change this option." if any("†" in row[0] for row in rows) else ""
    )


@published
def run_settings() -> str:
    return _settings(declared(Settings))


@published
def policy_settings() -> str:
    return _settings(_own(PolicySettings, Settings))


@published
def ppo_settings() -> str:
    return _settings(_own(PpoSettings, PolicySettings))


@published
def imitate_settings() -> str:
    return _settings(_own(ImitateSettings, PolicySettings))


@published
def planner_settings() -> str:
    return _settings(_own(PlannerSettings, Settings))
