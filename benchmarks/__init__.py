"""Our fast paths beside their peers, in one process and on the same input."""
