"""Part-of-speech tagging on the English Web Treebank. Pass `dev` to score the split that settings are chosen on."""

import os
import sys
import timeit
from collections import Counter
from pathlib import Path

import numpy as np
from hmmlearn.hmm import CategoricalHMM

import statewise as sw

COMMON_WORDS = 50  # more are more accurate, and slower
FEWEST_USES = 50  # of a state of its own


def read(split):
    """The sentences, as lists of words and lists of tags."""
    text = (Path(os.environ["STATEWISE_DATA"]) / "ud-ewt" / f"{split}.tsv").read_text(encoding="utf-8")
    sentences = [[line.split("\t") for line in block.split("\n")] for block in text.strip().split("\n\n")]
    return [[word for word, _ in each] for each in sentences], [[tag for _, tag in each] for each in sentences]


def hmmlearn_tags(sentences):
    """hmmlearn takes no labels, so it is handed counted probabilities, with one symbol for every new word."""
    counted = sw.HMM(emission=sw.Categorical(unseen="share")).fit(train_words, train_tags)
    emission, peer = counted.emission_, CategoricalHMM(len(counted.states_))
    novelty, places = emission.novelty[:, None], {word: place for place, word in enumerate(emission.symbols)}
    peer.startprob_, peer.transmat_ = counted.start_, counted.transitions_
    peer.emissionprob_ = np.hstack([(1 - novelty) * emission.probabilities, novelty])
    codes = [[places.get(word, len(places))] for sentence in sentences for word in sentence]
    return np.array(counted.states_)[peer.predict(codes, list(map(len, sentences)))]


def word_states():
    """Common words and capitalised ones get states of their own, such as "PART to", so the chain knows what follows each."""
    common = dict(Counter(word.lower() for sentence in train_words for word in sentence).most_common(COMMON_WORDS))

    def kind(word):
        return word.lower() if word.lower() in common else "Capital" if word[0].isupper() else "other"

    pairs = [
        list(zip(tags, map(kind, words), strict=True)) for words, tags in zip(train_words, train_tags, strict=True)
    ]
    uses = Counter(pair for sentence in pairs for pair in sentence)
    return [[f"{tag} {word if uses[tag, word] >= FEWEST_USES else 'other'}" for tag, word in each] for each in pairs]


def words_a_second(tagger):
    """From lists of strings to tags; the median of five calls."""
    return len(truth) / np.median(timeit.repeat(lambda: tagger.predict(words), number=1, repeat=5))


def report(name, states):
    right = np.char.partition(states, " ")[:, 0] == truth
    return f"{name}: {right.mean():.4f} (new words {right[new].mean():.3f})"


(train_words, train_tags), (words, tags) = read("train"), read(sys.argv[1] if sys.argv[1:] else "test")
truth = np.concatenate(tags)
known = {word for sentence in train_words for word in sentence}
new = np.array([word not in known for sentence in words for word in sentence])

for name, labels, options in (
    ("first order", train_tags, {}),
    ("second order", train_tags, {"order": 2}),
    ("first order with word states", word_states(), {"prior": sw.Prior(transitions=0.1), "max_iter": 0}),  # just count
):
    tagger = sw.HMM(emission=sw.Categorical(unseen="spelling"), **options).fit(train_words, labels)
    line = report(f"statewise, {name}", np.concatenate(tagger.predict(words)))
    print(f"{line}, {words_a_second(tagger):,.0f} words a second")
print(report("hmmlearn, first order", hmmlearn_tags(words)))
