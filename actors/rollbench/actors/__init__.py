"""Environments, and the collector that steps them."""
