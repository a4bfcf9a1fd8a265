"""The IHC tab."""
