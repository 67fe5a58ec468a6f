"""The checks that `check_gpu.py` runs."""
