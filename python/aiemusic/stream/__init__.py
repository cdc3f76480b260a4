"""Samples in time: the clock, chunks, and the stages from samples to reports."""
