"""The parts and stages of scripts/gpu-check."""
