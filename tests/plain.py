"""The rules of Spider, stated plainly and slowly, to check the kernel against. It shares no code with the package.

A position is a record: ``TS`` is face up, ``ts`` face down, and columns run bottom to top. A move is
``(src, dst, count)`` or ``"deal"``.
"""

from itertools import pairwise

RANKS = "A23456789TJQK"


def rank(card):
    return RANKS.index(card[0].upper()) + 1


def suit(card):
    return card[1].upper()


def face_up(card):
    return card.isupper()


def is_run(cards):
    """Face up, of one suit, and descending without a gap."""
    return all(map(face_up, cards)) and all(
        suit(under) == suit(over) and rank(under) == rank(over) + 1 for under, over in pairwise(cards)
    )


def movable(column):
    """How many cards at the top of a column move as one piece."""
    count = 0
    while count < len(column) and is_run(column[-count - 1 :][:2]):
        count += 1
    return count


class State:
    def __init__(self, record):
        self.columns = [list(column) for column in record["columns"]]
        self.stock = list(record["stock"])
        self.score = record.get("score", 500 + 100 * self.completed)
        lifted = self.resolve()
        if "score" not in record:
            self.score += 100 * lifted

    @property
    def cards(self):
        return [card for column in self.columns for card in column] + self.stock

    @property
    def completed(self):
        return (104 - len(self.cards)) // 13

    @property
    def won(self):
        return self.completed == 8

    @property
    def hidden(self):
        return [sum(not face_up(card) for card in column) for column in self.columns]

    def record(self):
        return {"columns": [list(column) for column in self.columns], "stock": list(self.stock), "score": self.score}

    def legal_moves(self):
        moves = []
        for src, source in enumerate(self.columns):
            counts = range(1, movable(source) + 1)
            for dst, target in enumerate(self.columns):
                for count in counts:
                    if dst != src and (not target or rank(target[-1]) == rank(source[-count]) + 1):
                        moves.append((src, dst, count))
        if self.stock and all(self.columns):
            moves.append("deal")
        return moves

    def play(self, move):
        if move == "deal":
            for column in self.columns:
                column.append(self.stock.pop(0))
        else:
            src, dst, count = move
            self.columns[dst] += self.columns[src][-count:]
            del self.columns[src][-count:]
        self.score += 100 * self.resolve() - 1

    def resolve(self):
        """Flip and lift until neither applies, and return how many runs lifted."""
        lifted = 0
        for column in self.columns:
            while column:
                column[-1] = column[-1].upper()
                if len(column) < 13 or not is_run(column[-13:]):
                    break
                del column[-13:]
                lifted += 1
        return lifted

    def actions(self, blocks=1):
        """Each legal action with its move. The compact actions have one block, the full ones nine."""
        empties = [index for index, column in enumerate(self.columns) if not column]
        actions, runs = {}, [movable(column) for column in self.columns]
        for move in self.legal_moves():
            if move == "deal":
                actions[100] = move
                continue
            src, dst, count = move
            if dst not in empties or count == runs[src]:
                actions[10 * src + dst] = move
            elif empties.index(dst) < blocks:
                actions[101 + 110 * empties.index(dst) + 11 * src + count - 1] = move
        return actions

    def seen(self):
        """What a player sees, with the columns in any order."""
        columns = (tuple(card if face_up(card) else "??" for card in column) for column in self.columns)
        return tuple(sorted(columns)), len(self.stock)

    def is_stuck(self, limit=60):
        """No series of moves reveals a card, completes a run or allows a deal. None past `limit` positions."""
        if self.won:
            return False
        met, frontier = {self.seen()}, [self]
        while frontier:
            if len(met) > limit:
                return None
            table = frontier.pop()
            for move in table.legal_moves():
                after = State(table.record())
                after.play(move)
                if move == "deal" or after.completed > self.completed or sum(after.hidden) < sum(self.hidden):
                    return False
                if after.seen() not in met:
                    met.add(after.seen())
                    frontier.append(after)
        return True
