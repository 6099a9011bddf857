"""From run folders to tables, significance tests and figures."""
