"""The operations as Triton kernels. Import this only where Triton is installed."""
