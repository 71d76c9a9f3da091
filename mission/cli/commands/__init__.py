"""The commands. Each imports what is slow to load only when it runs, so that `mission --help` stays quick."""
