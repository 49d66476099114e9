"""Part-of-speech tagging on the English Web Treebank. Pass `dev` to score the split that settings are chosen on."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from hmmlearn.hmm import CategoricalHMM

import statewise as sw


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


(train_words, train_tags), (words, tags) = read("train"), read(sys.argv[1] if sys.argv[1:] else "test")
truth = np.concatenate(tags)
known = {word for sentence in train_words for word in sentence}
new = np.array([word not in known for sentence in words for word in sentence])

for order in (1, 2):
    tagger = sw.HMM(emission=sw.Categorical(unseen="spelling"), order=order).fit(train_words, train_tags)
    right = np.concatenate(tagger.predict(words)) == truth
    began = time.perf_counter()
    tagger.predict(words)
    speed = len(truth) / (time.perf_counter() - began)
    print(
        f"statewise, order {order}: {right.mean():.4f} (new words {right[new].mean():.3f}), {speed:,.0f} words a second"
    )

right = hmmlearn_tags(words) == truth
print(f"hmmlearn, order 1: {right.mean():.4f} (new words {right[new].mean():.3f})")
