"""Telling splits by their names, and choosing one."""

import re
from collections.abc import Collection, Iterable

from explorer.core.errors import InputError
from explorer.data.reading import Reading

# In the order in which they are preferred for evaluation.
_KINDS = {
    "test": "test|testing",
    "validation": "val|valid|validation",
    "dev": "dev|development",
    "eval": "eval|evaluation|holdout|heldout",
    "train": "train|training|trainval",
}
_FILLER = "set|data|dataset|images|split"


def parse_split(name: str) -> tuple[str | None, str]:
    """The kind of split that a name mentions, and its other words: "X_valid" gives ("validation", "x")."""
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])|(?<=^[Xy])(?=[tv])", " ", name).casefold())
    for kind, forms in _KINDS.items():
        for place, word in enumerate(words):
            if found := re.fullmatch(f"(?:{forms})({_FILLER})?", word):
                return kind, " ".join(filter(None, [*words[:place], found[1], *words[place + 1 :]]))
    return None, " ".join(words)


def splits_among(names: Iterable[str]) -> list[str]:
    """Such as "test_set", or "seg_test" beside "seg_train", but not "test tube" beside "bullet train"."""
    parsed = {name: parse_split(name) for name in names}
    mentions = {each for each in parsed.values() if each[0]}
    return [
        name
        for name, (kind, rest) in parsed.items()
        if kind and (re.fullmatch(f"({_FILLER})?", rest) or sum(rest == other for _, other in mentions) > 1)
    ]


def choose_split(available: Collection[str], reading: Reading, source: object) -> str:
    """The split asked for, in any of its forms. By default the held-out one, or for learning the train split."""
    if reading.split in available:
        return str(reading.split)
    if reading.split is None:
        wanted = ["train", *_KINDS] if reading.learns else list(_KINDS)
    else:
        wanted = [parse_split(reading.split)[0] or reading.split.casefold()]
    for kind in wanted:
        found = [name for name in available if (parse_split(name)[0] or name.casefold()) == kind]
        if len(found) > 1:
            raise InputError(f"{source} has the splits {' and '.join(found)}. Name one with split=.")
        if found:
            return found[0]
    raise InputError(f"{source} has no split {reading.split!r}. It has: {', '.join(available) or 'none'}.")


def choose_among_parts(names: Collection[str], reading: Reading, source: object) -> str:
    """As `choose_split`, for parts of which only some may have the names of splits."""
    splits = splits_among(names)
    if reading.split is None and not reading.learns and len(splits) < len(names) and are_for_training(splits):
        raise InputError(f"{source} has the parts {', '.join(names)}. Name the one to read with split=.")
    return choose_split(splits if reading.split is None else names, reading, source)


def are_for_training(splits: Iterable[str]) -> bool:
    return all(parse_split(each)[0] == "train" for each in splits)
