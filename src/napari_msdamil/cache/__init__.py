"""Arrays that can be made again, their size limit, and which of them are in use."""
