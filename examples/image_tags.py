"""Tags for SIMULATED series of images: a classifier's scores, refined by a chain that learns which tags follow which."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import statewise as sw

TAGS = ["field", "forest", "road", "village", "water"]  # the last two are rare
NEXT = [[90, 5, 4, 0, 1], [7, 90, 2, 0, 1], [12, 4, 78, 6, 0], [0, 0, 25, 75, 0], [15, 10, 0, 0, 75]]  # per cent

rng = np.random.default_rng(0)
looks = sw.Gaussian("diag", means=1.5 * np.eye(5), covariances=np.ones((5, 5)))  # features in place of pixels
world = sw.HMM(TAGS, looks, start="stationary", transitions=np.array(NEXT) / 100)


def series(count):
    """The features and the tags of so many series of 100 images."""
    return map(list, zip(*(world.sample(100, rng) for _ in range(count)), strict=True))


(train, train_tags), (test, tags) = series(40), series(40)
classifier = LogisticRegression().fit(np.vstack(train), np.concatenate(train_tags))
train_scores, scores = ([classifier.predict_proba(images) for images in each] for each in (train, test))

# `Scores` divides by each tag's share in training, so that a rare tag is not held back twice.
chain = sw.HMM(TAGS, sw.Scores()).fit(train_scores, train_tags)
answers = np.concatenate(chain.predict(scores)), classifier.predict(np.vstack(test))
for name, among in (("all tags", TAGS), ("rare tags", TAGS[3:])):
    refined, plain = (f1_score(np.concatenate(tags), each, labels=among, average="macro") for each in answers)
    print(f"Simulated images, mean F1 of {name}: with the chain {refined:.3f}, classifier alone {plain:.3f}")
