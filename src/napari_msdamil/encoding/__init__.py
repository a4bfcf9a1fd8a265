"""Patches to features: encoders, device and precision, and the cache."""

from napari_msdamil.core.triton import hide_triton_from_mesa

hide_triton_from_mesa()  # before any module here imports timm
