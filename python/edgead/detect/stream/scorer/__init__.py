"""From normalised rows and the encoder's forecasts to scores, blame and alarms.

`parameters` names every number that tunes it, `state` is what it keeps for a device, and `kernels`
is all of its logic. `tests/support/scorer.py` says the same again in plain numpy.
"""
