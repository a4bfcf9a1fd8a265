"""Where the tissue is, and the patches that are cut from it."""
