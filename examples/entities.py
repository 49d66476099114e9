"""Named entities in the English Web Treebank (Universal NER): trained on its development file, scored on its test file."""

import gzip
import os
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import statewise as sw

TAGS = ["O", *(f"{place}-{kind}" for kind in ("LOC", "ORG", "PER") for place in "BI")]


def read(split):
    """The sentences, as lists of words and lists of tags."""
    path = Path(os.environ["STATEWISE_DATA"]) / "uner-ewt" / f"en_ewt-ud-{split}.iob2.gz"
    blocks = gzip.decompress(path.read_bytes()).decode().strip().split("\n\n")
    sentences = [[line.split("\t") for line in block.split("\n") if not line.startswith("#")] for block in blocks]
    return ([[cells[column] for cells in each] for each in sentences] for column in (1, 2))


def entities(tagged):
    """Each entity as (sentence, first word, end, kind)."""
    for sentence, tags in enumerate(tagged):
        for first, tag in enumerate(tags):
            if tag.startswith("B"):
                end = next((at for at in range(first + 1, len(tags)) if tags[at] != f"I{tag[1:]}"), len(tags))
                yield sentence, first, end, tag[2:]


def f1(tagged):
    found, true = set(entities(tagged)), set(entities(tags))
    return 2 * len(found & true) / (len(found) + len(true))


(train_words, train_tags), (words, tags) = read("dev"), read("test")

# An I tag carries an entity on, so it starts no sentence and follows only a tag of its own kind.
can_follow = np.array([[after[0] != "I" or before[1:] == after[1:] for after in TAGS] for before in TAGS])
start = can_follow[0] / can_follow[0].sum()
tagger = sw.HMM(TAGS, sw.Categorical(unseen="spelling"), start=start, topology=can_follow).fit(train_words, train_tags)

seen = defaultdict(Counter)
for word, tag in zip(np.concatenate(train_words), np.concatenate(train_tags), strict=True):
    seen[word][tag] += 1
commonest = [[seen[word].most_common(1)[0][0] if word in seen else "O" for word in sentence] for sentence in words]
print(f"F1 on whole entities: HMM {f1(tagger.predict(words)):.3f}, each word's commonest tag {f1(commonest):.3f}")
