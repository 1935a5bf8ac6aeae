"""How a plan behaves before there is data, and the rules that decide soonest."""

from monitor.design.sentence import error_rates_sentence

__all__ = ["error_rates_sentence"]
