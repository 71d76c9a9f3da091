"""Programs that stand in for a build tool in the sandbox: each calls the real one, and keeps what it printed.

They are copied there and run by the worker's Python, so they import only each other and the standard library.
"""
