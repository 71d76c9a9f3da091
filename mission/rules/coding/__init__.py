"""Rules for a mission that changes a repository. They turn its needs into ordinary steps and checks."""
