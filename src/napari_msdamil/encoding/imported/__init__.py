"""Features that TRIDENT, CLAM or STAMP wrote: one more source of patches and their vectors."""
