"""The head `network`: MS-DA-MIL's Algorithm 1 on frozen features."""
