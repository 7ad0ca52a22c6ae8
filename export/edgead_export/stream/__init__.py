"""Training a stream model: the forecaster, its export, and the calibration of its score."""
