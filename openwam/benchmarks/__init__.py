"""Clients of the policy server. They need Python 3.8, NumPy, Pillow and websockets, and no more."""
