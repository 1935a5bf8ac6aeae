"""Posteriors, losses and change detection: arrays in, arrays out, with no random draws."""
