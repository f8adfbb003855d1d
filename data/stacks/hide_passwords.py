"""Runs as sitecustomize in every build that uv starts, and removes the variables that hold passwords."""

import os

for name in os.environ.pop("GPUREADY_HIDDEN", "").split():
    os.environ.pop(name, None)
