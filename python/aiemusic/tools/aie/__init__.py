"""The AI Engine design on the bench: its profile, placement and golden data."""
