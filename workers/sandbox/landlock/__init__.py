"""The sandbox that needs no namespace and no privilege. Only `sandbox.py` runs in the worker.

Landlock decides which files a command can read and write. A seccomp filter lets through the system calls that need
no more than that, and hands the others to the command's supervisor. That never lets the kernel go on with a call on
the strength of a path or an address, which the command could still change. Either Landlock holds whatever the call
turns out to name, or the supervisor does the call itself, on its own copy of the arguments.
"""
