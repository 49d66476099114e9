"""The purposes of SIMULATED bicycle-hire trips, found without labels. A sequence is one rider's trips."""

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import statewise as sw

RIDERS, TRIPS = 150, 20
# Each purpose has two habits. The columns: hour of arrival, log of the stop's hours, and the shares of offices and of
# shops around the dock, as log-odds.
HABITS = {
    "work": [[8.5, 2.1, 1.0, -1.0], [13.5, 1.4, 1.0, -0.5]],
    "errand": [[12.0, -0.5, 0.0, 1.0], [17.5, 0.0, -0.5, 1.0]],
    "home": [[15.0, 1.6, -1.0, -0.5], [19.5, 2.5, -1.0, -1.0]],
}
SPREADS = [1.2, 0.5, 0.8, 0.8]
NEXT = [[0.05, 0.35, 0.6], [0.1, 0.1, 0.8], [0.7, 0.25, 0.05]]

rng = np.random.default_rng(0)
variances = np.broadcast_to(np.square(SPREADS), (3, 2, 4))
habits = sw.GaussianMixture(2, "diag", weights=np.full((3, 2), 0.5), means=list(HABITS.values()), covariances=variances)
city = sw.HMM(list(HABITS), habits, start=[0.7, 0.25, 0.05], transitions=NEXT)
riders, purposes = map(list, zip(*(city.sample(TRIPS, rng) for _ in range(RIDERS)), strict=True))

for name, found in {
    "HMM with mixture states": np.concatenate(sw.HMM(3, sw.GaussianMixture(2, "diag")).fit(riders).predict(riders)),
    "HMM with Gaussian states": np.concatenate(sw.HMM(3).fit(riders).predict(riders)),
    "trips clustered alone": GaussianMixture(3, n_init=5, random_state=0).fit_predict(np.vstack(riders)),
}.items():
    print(f"Simulated trips, adjusted Rand index, {name}: {adjusted_rand_score(np.concatenate(purposes), found):.3f}")
