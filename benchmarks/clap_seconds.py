"""Print the seconds that CLaP takes on each array of a .npz file, as JSON. `regimes.py` runs this in CLaP's environment."""

import json
import sys
import time

import numpy as np
from claspy.state_detection import AgglomerativeCLaPDetection


def seconds(x):
    began = time.perf_counter()
    try:
        AgglomerativeCLaPDetection().fit_predict(np.squeeze(x))
    except ValueError:  # a fold held one class
        return None
    return time.perf_counter() - began


series = list(np.load(sys.argv[1]).values())
for columns in {x.shape[1] for x in series}:  # so that it has compiled
    seconds(min((x for x in series if x.shape[1] == columns), key=len))
print(json.dumps([seconds(x) for x in series]))
