"""What the shape and the ending of a word say about its state.

Words fall into groups: all words, those of one shape, and those of a shape with the same last one, two, ... letters.
Each group's states are smoothed towards those of the next wider one, and a word belongs to the narrowest that is known.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

_LONGEST_ENDING = 5  # letters
_FEWEST_WORDS = 2  # in a group; a word alone would only repeat its own counts
_WIDER_WORDS = 3.0  # how many words the next wider group is worth
_RARE = 10.0  # a word seen so often counts half: new words are like rare ones
_RECASED = 0.02  # how often a word is written with other capitals than usual


def _shape(word: str) -> str:
    if word.isalpha():
        return (
            "a" if word.islower() else "A" if word.isupper() and len(word) > 1 else "Aa" if word[0].isupper() else "aA"
        )
    letters, digits = any(map(str.isalpha, word)), any(map(str.isdigit, word))
    if not letters:
        return "9" if digits else "."
    marks = "@" if "@" in word or "/" in word else "9" if digits else "-" if "-" in word else "."
    return ("A" if word[0].isupper() else "a") + marks


def _groups(word: str) -> Iterator[tuple[str, ...]]:
    """From the narrowest to the widest."""
    shape, ending = _shape(word), word.lower()[-_LONGEST_ENDING:]
    while ending:
        yield shape, ending
        ending = ending[1:]
    yield (shape,)
    yield ()


class Spelling:
    """The groups of one vocabulary, given as each word's place."""

    def __init__(self, places: dict[str, int]) -> None:
        self._places = places
        paths = [[*_groups(word)][::-1] for word in places]
        sizes = Counter(group for path in paths for group in path)
        self._numbers = {(): 0} | {group: 0 for group, size in sizes.items() if size >= _FEWEST_WORDS}
        self._numbers = {group: number for number, group in enumerate(self._numbers)}
        self.size = len(self._numbers)
        self._paths = np.full((len(paths), _LONGEST_ENDING + 2), -1)  # each word's group at each depth
        for place, path in enumerate(paths):
            self._paths[place, : len(path)] = [self._numbers.get(group, -1) for group in path]
        self._known = np.column_stack([self._paths.max(axis=1), [self._recased(word) for word in places]])
        self._members = np.bincount(self._known[:, 0], minlength=self.size) + 1.0  # one place is kept for a new word

    def _recased(self, word: str) -> int:
        """The place of the same word with other capitals, or -1."""
        for other in (word.lower(), word.capitalize(), word.upper()):
            if other != word and other in self._places:
                return self._places[other]
        return -1

    def _narrowest(self, word: str) -> int:
        return next(self._numbers[group] for group in _groups(word) if group in self._numbers)

    def describe(self, words: list[Any], places: np.ndarray) -> np.ndarray:
        """(words, 2): each word's narrowest group and its `_recased` place."""
        described = self._known[np.maximum(places, 0)]
        if len(new := np.flatnonzero(places < 0).tolist()):
            described[new] = [(self._narrowest(word), self._recased(word)) for word in (str(words[at]) for at in new)]
        return np.asarray(described)

    def learn(self, counts: np.ndarray) -> np.ndarray:
        """(states, groups) probabilities of a new word's group, from (words, states) counts."""
        totals = counts.sum(axis=1, keepdims=True)
        votes = counts / np.maximum(totals, 1e-300) * _RARE / (_RARE + totals)
        words, depths = np.nonzero(self._paths >= 0)
        tallies = sparse.csr_array((np.ones(len(words)), (self._paths[words, depths], words))) @ votes
        shares = np.empty_like(tallies)
        shares[0] = (tallies[0] + 1 / counts.shape[1]) / (tallies[0].sum() + 1)
        for depth in range(1, self._paths.shape[1]):
            groups, first = np.unique(self._paths[:, depth], return_index=True)
            groups, wider = groups[groups >= 0], self._paths[first[groups >= 0], depth - 1]
            smoothed = tallies[groups] + _WIDER_WORDS * shares[wider]
            shares[groups] = smoothed / smoothed.sum(axis=1, keepdims=True)
        joint = shares.T * self._members
        return np.ascontiguousarray(joint / joint.sum(axis=1, keepdims=True))

    def blend(self, seen: np.ndarray, described: np.ndarray, emission: Any) -> np.ndarray:
        """(words, states) probabilities: as `seen` in training, or with other capitals, or spelled anew."""
        groups, recased = described.T
        other = emission.probabilities.T[recased] * (recased >= 0)[:, None]
        anew = emission.spellings.T[groups] / self._members[groups, None]
        return np.asarray((1 - emission.novelty) * (seen + _RECASED * (other - seen)) + emission.novelty * anew)
