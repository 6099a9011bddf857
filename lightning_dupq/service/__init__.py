"""`dupq serve`: an index's JSON API, and its page for searching and reviewing."""
