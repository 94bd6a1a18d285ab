import dataclasses
import json
import math
from statistics import NormalDist

import numpy as np
import pytest

from spider_agents import aggregate, compare, evaluate, from_policy, make, table
from spider_agents.evaluation.statistics import difference_over_seeds, mean_interval, over_seeds, t_quantile, wilson


def run(won, name="run", suits=2, deals=None):
    """An evaluation of as many deals as `won` has letters, in which those marked "x" count as won."""
    result = evaluate(lambda view: None, suits, deals or range(10_000, 10_000 + len(won)))
    games = (dataclasses.replace(game, won=mark == "x") for game, mark in zip(result.games, won, strict=True))
    return dataclasses.replace(result, agent=name, games=tuple(games))


def test_students_quantile_has_its_tabled_values():
    tabled = {1: 12.7062, 2: 4.3027, 4: 2.7764, 30: 2.0423, 1e6: 1.96}
    assert {freedom: t_quantile(freedom) for freedom in tabled} == pytest.approx(tabled, abs=1e-4)
    assert mean_interval([1, 2, 3]) == pytest.approx((-0.4841, 4.4841), abs=1e-4)


@pytest.mark.parametrize(("seeds", "seed_effect", "fewest_alarms"), [(3, 0.3, 0.02), (3, 0, 0.005), (8, 0.1, 0.02)])
def test_intervals_cover_and_one_recipe_seldom_differs_from_itself(seeds, seed_effect, fewest_alarms):
    rng, trials, deals, covered, alarms = np.random.default_rng(0), 600, 200, 0, 0
    strength = NormalDist().inv_cdf(0.3) * math.sqrt(2 + seed_effect**2)
    for _ in range(trials):
        skill = strength + rng.normal(0, seed_effect, (2, seeds, 1))
        first, second = skill + rng.normal(size=deals) + rng.normal(size=(2, seeds, deals)) > 0
        low, high = over_seeds(first)
        covered += low <= 0.3 <= high
        low, high = difference_over_seeds(first, second)
        alarms += not low <= 0 <= high
    assert 0.93 < covered / trials < 0.99
    assert fewest_alarms < alarms / trials < 0.07


def test_two_seeds_differ_as_agents_and_not_as_recipes():
    runs = [run("x" * wins + "." * (100 - wins)) for wins in (60, 45, 52, 44, 58, 48)]
    assert compare(runs[0], runs[1]).interval[0] > 0
    assert compare(aggregate(runs[:3]), aggregate(runs[3:])).interval[0] < 0
    assert compare(aggregate(runs[::2]), aggregate(runs[1::2])).interval[0] > 0  # These groups do not overlap.


def test_an_aggregate_is_the_mean_of_its_runs():
    recipe = aggregate((run(won) for won in ("xx..", "x...", "xxx.")), "mine")
    assert (recipe.agent, recipe.win_rate, recipe.win_rates) == ("mine", 0.5, [0.5, 0.25, 0.75])
    assert json.loads(json.dumps(recipe.summary())) == recipe.summary()
    records = [(record["agent"], record["run"], record["won"]) for record in recipe.to_records()]
    assert (len(records), records[4:6]) == (12, [("mine", 1, True), ("mine", 1, False)])
    pair = compare(recipe, run(".x.x"))
    assert (pair.only_a, pair.only_b, pair.difference) == (pytest.approx(4 / 3), pytest.approx(4 / 3), 0)
    assert json.loads(json.dumps(pair.summary())) == pair.summary()


def test_a_run_that_is_given_twice_is_refused():
    one = evaluate(make("greedy"), 1, range(10_000, 10_003))
    again = dataclasses.replace(evaluate(make("greedy"), 1, range(10_000, 10_003), seed=1), agent="a copy")
    for runs in ([one] * 3, [one, again], [run("x.")] * 2):
        with pytest.raises(ValueError, match=r"runs 1 and 2 of .* are one run"):
            aggregate(runs)


def test_runs_that_win_the_same_deals_are_no_surer_than_one():
    runs = [run("x..." * 25, name) for name in "abcde"]
    assert aggregate(runs).interval == pytest.approx(runs[0].interval, abs=0.003)


def test_repeated_deals_do_not_narrow_a_comparison_or_an_aggregate():
    def intervals(times):
        deals = [*range(10_000, 10_020)] * times
        a, b, c = (run(won * 4 * times, won, deals=deals) for won in ("xxx..", "x....", ".xx.."))
        return [compare(a, b).interval, aggregate([a, b]).interval, compare(aggregate([a, b]), c).interval]

    once, often = intervals(1), intervals(10)
    assert often[0] == pytest.approx(once[0])
    assert all(np.ptp(repeated) > 0.95 * np.ptp(distinct) for repeated, distinct in zip(often, once, strict=True))


def test_other_limits_and_peeking_are_shown_and_never_averaged():
    def played(**options):
        return evaluate(from_policy(lambda observations, masks: masks.argmax(1), **options), 1, [10_000], max_steps=9)

    fair, peeking = played(), played(patience=None, open_cards=True, undo=True)
    assert compare(fair, fair).unequal == {}
    assert compare(fair, peeking).unequal == {
        "patience": (100, None),
        "open_cards": (False, True),
        "undo": (False, True),
    }
    assert "(open cards, undo)" in repr(peeking)
    heading, _, *rows = (line.split(" | ")[:5] for line in table({"a": fair, "b": peeking}).splitlines())
    assert heading[3:] == ["patience", "max_steps"]
    assert [[row[0], *row[3:]] for row in rows] == [["| a", "100", "9"], ["| b (open cards, undo)", "none", "9"]]
    with pytest.raises(ValueError, match="differ in patience, 100 and None"):
        aggregate([fair, peeking])


@pytest.mark.parametrize("runs", [("....", "...."), ("xxxx", "xxxx"), ("x.", ".x"), ("x", "."), ("xx", "..")])
def test_intervals_have_a_width_and_stay_in_range_at_the_corners(runs):
    recipe = aggregate(map(run, runs, "ab"))
    low, high = recipe.interval
    assert 0 <= low <= recipe.win_rate <= high <= 1
    assert high - low > 0.4
    low, high = compare(recipe, recipe).interval
    assert -1 <= low < -0.4 < 0.4 < high <= 1


def test_one_run_is_warned_of():
    with pytest.warns(UserWarning, match="over deals alone"):
        assert aggregate([run("x..")]).interval == wilson(1, 3)


def test_bad_arguments_are_named():
    for wrong in ([], run("x"), [0.5, 0.6], {"a": run("x")}):
        with pytest.raises(ValueError, match="list of results"):
            aggregate(wrong)
    for other in (run("x"), run("x.", suits=1)):
        with pytest.raises(ValueError, match="same suits and the same deals"):
            aggregate([run("x."), other])
    with pytest.raises(ValueError, match="in one list"):
        aggregate([run("x")], [run("x")])
    with pytest.raises(ValueError, match="must name a row"):
        table([run("x")], baseline="other")
    with pytest.raises(ValueError, match="must name one row"):
        table([run("x"), run(".")], baseline="run")
    with pytest.raises(ValueError, match="'markdown', 'latex'"):
        table([run("x")], "html")
    with pytest.raises(ValueError, match="list or dict of results"):
        table({"mine": [run("x")]})


def test_a_table_gives_each_row_its_difference_from_the_baseline():
    results = {"base": run("x" * 50 + "." * 50), "mine": aggregate([run("x" * 100, name) for name in "abc"])}
    assert table(results, baseline="base").splitlines() == [
        "| agent | suits | deals | seeds | games | won (%) | 95% interval | against base | 95% interval |",
        "| :-- | --: | --: | --: | --: | --: | --: | --: | --: |",
        "| base | 2 | validation 10,000 to 10,099 | 1 | 100 | 50.0 | 40.4 to 59.6 |  |  |",
        "| mine | 2 | validation 10,000 to 10,099 | 3 | 100 | 100.0 | 96.3 to 100.0 | +50.0 | +40.0 to +60.0 |",
    ]
    assert table([results["base"]], "latex").splitlines()[2:5] == [
        r"agent & suits & deals & games & won (\%) & 95\% interval \\",
        r"\midrule",
        r"run & 2 & validation 10,000 to 10,099 & 100 & $50.0$ & $40.4$ to $59.6$ \\",
    ]


def test_names_stay_text_in_a_table():
    from markdown_it import MarkdownIt  # Rich brings it.

    name = r"[a](b) *c* _d_ e_f | `g` <b>&amp; \| ~~h~~ $i$ http://j"
    cells = MarkdownIt().enable(["table", "strikethrough"]).parse(table([run("x", name)]))
    (text,) = [cell.children for cell in cells if cell.type == "inline"][6]
    assert (text.type, text.content) == ("text", name)
    row = table([run("x", "[a] 5% & \\input{b_c}\n--$^")], "latex").splitlines()[4]
    assert row.startswith(
        r"{[}a{]} 5\% \& \textbackslash{}input\{b\_c\}\textbackslash{}n-{}-\$\textasciicircum{} & 2 &"
    )
