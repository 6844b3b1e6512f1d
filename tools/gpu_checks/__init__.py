"""The steps of scripts/check-gpu that need a compiler, PyTorch or Triton."""
