"""Patches to features: encoders, device and precision, and the cache."""

from napari_msdamil.core.triton import load_triton_apart

load_triton_apart()  # before any module here imports timm
