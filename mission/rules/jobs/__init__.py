"""What a worker, a verifier or a shell is given to do."""
