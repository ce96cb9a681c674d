"""Predicts what changing a setting or the hardware would gain, and advises the best change."""
