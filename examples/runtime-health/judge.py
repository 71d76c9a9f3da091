"""Healthy means that every role is present and no lease has run out."""

import json
from pathlib import Path

snapshot = json.loads(Path("snapshot.json").read_text())
figures = snapshot["roles"] | {"expired_leases": snapshot["backlog"]["expired_leases"]}
faults = [name for name, count in figures.items() if bool(count) == (name == "expired_leases")]

print(f"# {'Unhealthy' if faults else 'Healthy'}\n")
for name, count in figures.items():
    print(f"- {name}: {count}{', which is a fault' * (name in faults)}[^{name}]")
print()
for name, count in figures.items():
    print(f'[^{name}]: runtime ""{name}": {count}"')
