"""Works on a repository: sets up a worktree, takes and checks its patch, runs the tests, and applies the change."""
