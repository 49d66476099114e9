"""Keep naming a pump's three speeds from a simulated flow sensor whose sensitivity wanders by 15%."""

import numpy as np

import statewise as sw

SPEEDS, FLOWS, NOISE = np.array(["slow", "normal", "fast"]), np.array([40.0, 48.0, 56.0]), 1.5
ROWS, LABELLED = 60_000, 2_000

rng = np.random.default_rng(0)
speed = np.cumsum((rng.random(ROWS) < 1 / 80) * rng.integers(1, 3, ROWS)) % 3
phase = 2 * np.pi * np.maximum(np.arange(ROWS) - LABELLED, 0) / ROWS
wander = np.sin(1.5 * phase) + 0.4 * np.sin(4.3 * phase)
sensitivity = 1 + 0.15 * wander / np.abs(wander).max()
flow = sensitivity * (FLOWS[speed] + NOISE * rng.normal(size=ROWS))

model = sw.HMM(SPEEDS.tolist()).fit(flow[:LABELLED], SPEEDS[speed[:LABELLED]])
log, truth = flow[LABELLED:], speed[LABELLED:]

fixed = model.filter(log).argmax(axis=1)
stream = model.stream(refit_rows=200)
following = stream.update_many(log).probabilities.argmax(axis=1)

print(f"Simulated sensitivity: {sensitivity.min():.2f} to {sensitivity.max():.2f}")
print(f"Rows named rightly with fixed emissions:     {np.mean(fixed == truth):.1%}")
print(f"Rows named rightly when following the drift: {np.mean(following == truth):.1%}")
for name, mean, flow_now in zip(SPEEDS, stream.model.emission_.means[:, 0], FLOWS * sensitivity[-1], strict=True):
    print(f"  {name}: mean {mean:.1f} at the end, where the sensor reads {flow_now:.1f}")
