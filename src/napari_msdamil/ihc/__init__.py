"""Registration of serial sections, DAB, and agreement with it."""
