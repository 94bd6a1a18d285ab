"""Reading a move from text: a line that a person typed, or a language model's whole reply.

A reply is read in three steps. Its reasoning is removed, its answer is found in the rest, and the answer is read as a
move. A wrong guess plays a move that the model did not choose, while a refusal only asks again, so doubt is refused.

Every pattern that scans a whole reply looks a bounded way ahead or consumes what it reads, so the time is linear.
"""

import re
from typing import Any, TypeAlias

from spider_gym import checks
from spider_gym.core import calls
from spider_gym.core.state import COLUMNS, StateBytes, fields
from spider_gym.moves import DEAL, MOVES, AnyMove, Command, IllegalMove, Move, encode, refuse_move

MAX_REPLY_LENGTH = 1_000_000
MAX_ANSWER_LENGTH = 1000
EXAMPLES = 'write "2->7", "2->7 x3" or "deal", alone or after "Answer:"'
_MAX_QUOTED_LENGTH = 28  # `checks.show` cuts a longer text in mid-word.
# The deal, or a source, a target and a count. The count is None if the text leaves it out.
_NamedMove: TypeAlias = Command | tuple[int, int, int | None]


def parse_move(state_bytes: StateBytes, reply: str) -> AnyMove:
    """The legal move that a reply names. Raises IllegalMove, with the cause, if there is none."""
    named = _read(reply)
    move = _with_count(state_bytes, *named) if isinstance(named, tuple) else named
    if not calls.is_legal(state_bytes, encode(move)):
        raise refuse_move(state_bytes, move)
    return move


def _with_count(state_bytes: StateBytes, src: int, dst: int, count: int | None) -> AnyMove:
    """A count that is left out is that of the action from `src` to `dst`; or, if that is masked, the whole run."""
    if count is not None:
        return Move(src, dst, count)
    encode(Move(src, dst, 1))  # Refuses columns that do not exist.
    run = max(int(fields(state_bytes)["movable"][src]), 1)
    return MOVES.get(calls.to_move(state_bytes, COLUMNS * src + dst), Move(src, dst, run))


def _read(reply: Any) -> _NamedMove:
    cause = ""
    if isinstance(reply, str) and len(reply) > MAX_REPLY_LENGTH:
        cause = f", since it is longer than the limit of {MAX_REPLY_LENGTH:,} characters"
    elif isinstance(reply, str):
        text, cut_off = _without_reasoning(reply.lower())
        if move := _find_answer(_normalized(text)):
            return move
        if cut_off:
            cause = ", since it stops in the middle of its reasoning"
    quoted = "the reply" if isinstance(reply, str) and len(reply) > _MAX_QUOTED_LENGTH else checks.show(reply)
    raise IllegalMove(f"cannot read {quoted} as a move{cause}: {EXAMPLES}")


# Step 1: remove the reasoning.

# As in <think>, </reasoning>, <thinking mode="long">, [THINK], ◁think▷, <|end_of_thought|> and </s>.
_TAG = re.compile(r"[<\[◁][|\uff5c]?/?(?P<name>[a-z][\w:▁-]{0,40})(?: \w{1,20}=[^<>]{0,200})? ?/?[|\uff5c]?[>\]▷]")
_REASONING = re.compile(r"think|thought|reason|reflect|scratch|analysis|monologue|rationale|plan|draft|details|^cot$")
_CLOSING = re.compile(r"^\W{1,2}/|(?<![a-z])end(?![a-z])")
_OPENS_NOTHING = re.compile(r"<.*/>|\[(?!/|think).*")  # an empty element, or a heading such as [Analysis]
_PART_OF_AN_ANSWER = re.compile(r"(?:final_)?answer|move|action|\w+_of_box|deal|x\d+")
# Some models write to named channels, whose special tokens a server may have dropped.
_REASONING_CHANNEL = re.compile(r"<\|channel\|?> ?(?:analysis|thought)|\Aanalysis(?=[a-z])")
_FINAL_CHANNEL = re.compile(r"<\|channel\|> ?final|<channel\|>|assistantfinal")
_FENCED_REASONING = re.compile(r"```(?:think|thought|reason).*?(?:```|\Z)", re.DOTALL)


def _without_reasoning(reply: str) -> tuple[str, bool]:
    """The text outside reasoning tags, less its special tokens, and whether the reply stops inside such a tag."""
    reply = _FINAL_CHANNEL.sub("</think>", _REASONING_CHANNEL.sub("<think>", _FENCED_REASONING.sub("\n", reply)))
    kept: list[str] = []
    start, inside = 0, None
    for tag in _TAG.finditer(reply):
        if _PART_OF_AN_ANSWER.fullmatch(tag["name"]):
            continue
        kind = None if _OPENS_NOTHING.fullmatch(tag[0]) else _REASONING.search(tag["name"])
        closes = kind and _CLOSING.search(tag[0])
        if inside:
            if kind and closes and kind[0] == inside:
                inside = None
        elif closes:  # A chat template often writes the opening tag itself, so all up to here was reasoning.
            kept = []
        else:
            kept += [reply[start : tag.start()], "\n" if kind else " "]
            inside = kind[0] if kind else None
        start = tag.end()
    return "".join(kept if inside else [*kept, reply[start:]]), inside is not None


# Step 2: find the answer.

_ARROW = re.compile(r"(?<![<=-])[-=\u2013]{1,2}(?:>|&gt;|\\u003e)|[→⇒⟶➡➔]|\\u2192|\\(?:long)?rightarrow|\\to(?![a-z])")
_TIMES = re.compile(r"\\times|\N{MULTIPLICATION SIGN}")
_MARKUP = re.compile(r"\\(?:text(?:tt|bf)?|math(?:rm|tt|bf))(?![a-z])|(?<=```)(?!deal)[a-z]{1,20}(?=\n)")
_OTHER_JSON_FIELD = re.compile(r'"(?!(?:final.?)?answer"|move"|action")\w{1,40}" ?: ?"(?:[^"\\]|\\.)*+"')
_ENCLOSED = [
    re.compile(form, re.DOTALL)
    for form in (
        r"\\boxed ?\{(?P<answer>(?:[^{}]|\{[^{}]{0,100}\}){0,100}+)\}",
        r"<\|begin_of_box\|>(?P<answer>[^|]{0,1000}+)\|end_of_box\|>",
        r"<((?:final_)?answer|move|action)>(?P<answer>(?:(?!</?\1>).){0,1000}+)</\1>",
    )
]
_GAP = r"""[\s*_`"'$:\\\[]{0,20}+"""
_BEFORE_A_MOVE = r"(?=[(<{]?(?:\d|deal\b|move\b|from\b|column\b|\W?src\b))"
# A phrase counts only where it begins a sentence, and not in "I doubt that the answer is deal".
_NEW_SENTENCE = r"""(?:^|(?<=[.!?,;:{]))[ *_#>"'-]{0,8}+(?:(?:so|thus|therefore|hence|i think),? )?"""
_MY = r"(?:(?:the|my) )?(?:(?:final|best|correct|chosen) )?"
_ANSWER = re.compile(
    rf"""(?<![a-z])answer(?: is)?[*_"' ]{{0,4}}[:\uff1a]{_GAP}"""
    rf"|{_NEW_SENTENCE}{_MY}answer(?: is| would be| [=\u2014-])?{_GAP}{_BEFORE_A_MOVE}",
    re.MULTILINE,
)
_CHOICE = re.compile(
    rf"""{_NEW_SENTENCE}(?:{_MY}(?:move|action|choice)(?: is|[*"']{{0,4}}:)"""
    rf"|(?:i(?: will|['\u2019]ll)?|let['\u2019]s)(?: play| choose| pick| go with|(?= move| deal)))"
    rf"{_GAP}{_BEFORE_A_MOVE}"
    rf"|```\n(?=.{{1,100}}\n```){_BEFORE_A_MOVE}",
    re.MULTILINE,
)
_ANOTHER_MOVE = re.compile(r"\d {0,3}to {0,3}\d|^\W{0,8}deal\b", re.MULTILINE)
_LIST_ITEM = re.compile(r" {0,8}(?:[-+*•]|\d{1,3}[.)]) (?P<item>.*)")
_SENTENCE_END = re.compile(r"[.!?] ")


def _normalized(text: str) -> str:
    """One spelling for line ends, arrows and counts, and an "answer:" line for each answer in tags or a box."""
    text = _OTHER_JSON_FIELD.sub("", "\n".join(text.splitlines()))
    text = _MARKUP.sub("", _TIMES.sub(" x", _ARROW.sub(" to ", text)))
    for form in _ENCLOSED:
        text = form.sub(lambda match: f"\nanswer: {match['answer'].strip() or 'none'}\n", text)
    return text.strip()


def _find_answer(text: str) -> _NamedMove | None:
    """The last marked answer. Without one: a move at the end, a move that is announced, or a move at the start."""
    if marks := list(_ANSWER.finditer(text)):
        return _move_at_start(text[marks[-1].end() :])
    if move := _move(text) or _move_at_end(text):
        return move
    start = max((choice.end() for choice in _CHOICE.finditer(text)), default=0)
    later_lines = text[start:].partition("\n")[2]
    return None if _ANOTHER_MOVE.search(later_lines) else _move_at_start(text[start:])


def _move_at_end(text: str) -> _NamedMove | None:
    """The last sentence, unless it only ends a list of moves."""
    lines = [line for line in text.split("\n") if line.strip("` \t")]
    items = [match["item"] for line in lines[-2:] if (match := _LIST_ITEM.match(line))]
    if len(items) == 2 and _ANOTHER_MOVE.search(items[0]):
        return None
    moves = [_move(_SENTENCE_END.split(line.strip())[-1]) for line in lines[-2:]]
    return moves[-1] if moves and moves[0] in (None, moves[-1]) else None


# Step 3: read the answer as a move.

_MAX_MOVE_LENGTH = 100  # before a comment
_COMMENT = re.compile(r"(?:[.,;!(#\u2013\u2014]| -+ |//)(?=\W*[a-z])| (?:because|since|as|which|to [a-z]{3})")
_SECOND_THOUGHT = re.compile(r"[^\w?]{0,20}+(?:\?|(?:or|hmm+|actually|(?:but |no )?wait)\b|no ?[,.:!\u2014])")
# The forms match an answer's words and numbers alone, less the filler.
_FILLER = {"move", "column", "col", "card", "cards", "count", "x"}
_FORMS = [
    re.compile(form, re.ASCII)
    for form in (
        r"(?:from )?(?P<src>\d+)(?: to)? (?P<dst>\d+)(?: (?P<count>\d+))?",
        r"(?P<count>\d+) from (?P<src>\d+)(?: to)? (?P<dst>\d+)",
        r"src (?P<src>\d+) dst (?P<dst>\d+)(?: (?P<count>\d+))?",
    )
]
_COUNT_FIRST = re.compile(r"(?P<count>\d+)(?: from)? (?P<src>\d+)(?: to)? (?P<dst>\d+)", re.ASCII)
_STARTS_WITH_COUNT = re.compile(r"\D*?(?:(?:x|count)\W*\d|\d+\s*(?:x|card))")
# Punctuation is dropped, so any that changes the meaning is refused: back arrows, minus signs, decimals and questions.
_MEANINGFUL_PUNCTUATION = re.compile(r"<[-=]|[←⇐⟵↔?]|~~|(?<![\d\s])\s*-\d|\d\. ?\d")


def _move_at_start(text: str) -> _NamedMove | None:
    """The move that a text begins with. A comment may follow it, unless its first words take the move back."""
    line = text.partition("\n")[0]
    comments = [comment.start() for comment in _COMMENT.finditer(line[:_MAX_MOVE_LENGTH])]
    for end in (len(line), *reversed(comments)):
        if move := _move(line[:end]):
            return None if _SECOND_THOUGHT.match(text, end) else move
    return None


def _move(answer: str) -> _NamedMove | None:
    """The move of a text that holds nothing else."""
    if len(answer) > MAX_ANSWER_LENGTH or _MEANINGFUL_PUNCTUATION.search(answer):
        return None
    words = " ".join(word for word in re.findall(r"[^\W\d_]+|\d+", answer) if word not in _FILLER)
    if words == DEAL:
        return DEAL
    for form in [_COUNT_FIRST] if _STARTS_WITH_COUNT.match(answer) else _FORMS:
        if match := form.fullmatch(words):
            return int(match["src"]), int(match["dst"]), int(match["count"]) if match["count"] else None
    return None
