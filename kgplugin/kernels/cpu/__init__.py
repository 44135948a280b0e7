"""The operations as numba kernels.

numba's cache notices a change only in a function's own file: delete `__pycache__` here after editing a callee.
"""
