"""From normalised rows and the encoder's forecasts to scores, blame and alarms.

`parameters` tunes it, and `state` is what it keeps for a device. `kernels` takes each row through
`heads`, `statistics`, `alarms` and `learning`, eight channels at a time by `lanes`.
`tests/support/scorer.py` says the same again in plain numpy.
"""
