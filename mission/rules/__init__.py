"""What may happen to a mission. The live system, the audit and the property tests all run this code.

A command in `lifecycle` decides on events. `journal.record` passes each through its guard, applies its effect to the
rows and chains it. Nothing here does I/O or reads a clock.
"""
