"""Which checks an attempt has to pass, and the verdicts that follow from their evidence."""
