"""Keep an index in step with a tracker's API, and comment on a new GitHub issue."""
