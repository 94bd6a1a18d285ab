"""Positions for tests: drawn by hand in a short notation, or scattered at random.

A column is written bottom first. ``|4H`` is face down, ``KS..2S`` is a run, and ``""`` is an empty column.
"""

import random
from collections import Counter

import plain
from plain import RANKS
from spider_gym import Game


def cards(text):
    """The cards of a drawing, as a record names them."""
    found = []
    for word in text.split():
        high, _, low = word.lstrip("|").partition("..")
        ranks = RANKS[RANKS.index((low or high)[0]) : RANKS.index(high[0]) + 1]
        found += [(rank + high[1]).lower() if word[0] == "|" else rank + high[1] for rank in reversed(ranks)]
    return found


def pack(suits):
    return [rank + suit for suit in "SHDC"[:suits] * (8 // suits) for rank in RANKS]


def position(*drawings, stock="", suits=4, scoring=None):
    """A game with the whole pack. The stock is filled up to a whole deal.

    The cards left over lie face down: under a column drawn as ``|* 9S``, or else in the columns that are not drawn,
    each of which then shows a king or, when those run out, an ace.
    """
    columns, stock = [cards(drawing.removeprefix("|*")) for drawing in drawings], cards(stock)
    drawn = Counter(card.upper() for pile in (*columns, stock) for card in pile)
    spare = sorted((Counter(pack(suits)) - drawn).elements(), key=lambda card: "23456789TJQAK".index(card[0]))
    columns += [[spare.pop()] for _ in range(10 - len(columns))]
    stock += [spare.pop(len(spare) // 2) for _ in range(-len(stock) % 10)]
    heaps = [index for index, drawing in enumerate(drawings) if drawing.startswith("|*")] or range(len(drawings), 10)
    for index, card in enumerate(spare):
        columns[heaps[index % len(heaps)]].insert(0, card.lower())
    return Game.from_dict({"suits": suits, "columns": columns, "stock": stock}, scoring=scoring)


def endgame(*drawings, stock="", suits=4, scoring=None):
    """A game with the drawn cards alone. The other columns are empty, and the other runs are completed."""
    columns = [cards(drawing) for drawing in drawings] + [[] for _ in range(10 - len(drawings))]
    return Game.from_dict({"suits": suits, "columns": columns, "stock": cards(stock)}, scoring=scoring)


def column(game, index):
    return game.to_dict()["columns"][index]


def scattered(seed):
    """A record of a few runs in long pieces, from which careless play soon meets lifts, empty columns and wins."""
    rng = random.Random(seed)
    suits = rng.choice([1, 2, 4])
    runs = rng.sample(rng.sample("SHDC", suits) * (8 // suits), rng.choice([1, 2, 2, 3, 4, 6]))
    deals, width = rng.choice([(0, 3), (0, 6), (0, 9), (1, 10), (2, 10)][: 2 * len(runs) + 1])
    # The last run may wait on top of column 0 for the first card of the stock.
    waiting = runs.pop() if deals and len(runs) > 2 and rng.random() < 0.5 else None
    pieces = []
    for suit in runs:
        cuts = [0, *sorted(rng.sample(range(1, 13), rng.choice([1, 2, 4, 8]))), 13]
        pieces += [cards(f"K{suit}..A{suit}")[cuts[at] : cuts[at + 1]] for at in range(len(cuts) - 1)]
    rng.shuffle(pieces)
    stock = [f"A{waiting}"] if waiting else []
    while len(stock) < 10 * deals:
        stock.append(pieces[-1].pop())
        pieces = [piece for piece in pieces if piece]
    columns, places = [[] for _ in range(10)], rng.sample(range(10), width)
    for index, piece in enumerate(pieces):
        columns[places[index % width]] += piece
    for pile in filter(None, columns):
        down = min(rng.choice([0, 0, 1, 2]), len(pile) - (not waiting or pile is not columns[0]))
        pile[:down] = [card.lower() for card in pile[:down]]
    if waiting:
        columns[0] += cards(f"K{waiting}..2{waiting}")
    return {"suits": suits, "columns": columns, "stock": stock}


def playable(seeds):
    """The scattered games of those seeds that are not over before they begin."""
    return [game for game in (Game.from_dict(scattered(seed)) for seed in seeds) if game.legal_moves()]


def careless_move(table, moves, rng):
    """One of `moves` on a plain.Table: often the deal or a whole run onto its own suit, otherwise any."""

    def builds(move):
        if move in ("deal", "undo"):
            return move == "deal"
        source, target = table.columns[move[0]], table.columns[move[1]]
        return target and plain.suit(target[-1]) == plain.suit(source[-1]) and move[2] == plain.movable(source)

    return rng.choice((rng.random() < 0.7 and list(filter(builds, moves))) or moves)


def reshuffled(game, seed):
    """The same visible position, with the face-down cards and the stock in another order."""
    record = game.to_dict()
    unseen = [card.upper() for pile in record["columns"] for card in pile if card.islower()] + record["stock"]
    random.Random(seed).shuffle(unseen)
    columns = [[unseen.pop().lower() if card.islower() else card for card in pile] for pile in record["columns"]]
    return Game.from_dict(record | {"columns": columns, "stock": unseen})


def midgame(suits, deal, moves=40):
    """A numbered deal after some careless play."""
    game, rng = Game(suits, deal), random.Random(deal)
    for _ in range(moves):
        if legal := game.legal_moves():
            game.play(careless_move(plain.State(game.to_dict()), legal, rng) if game.deals_left > 2 else legal[0])
    return game
