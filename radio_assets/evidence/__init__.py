"""Pairs, weights and tails: tokens in, p-values out."""
