"""What a paper needs of a model: its methods, tables and figures."""
