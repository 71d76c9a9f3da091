objective: Find out whether this runtime has a verifier
intent: assess            # it may look, and can't change anything
reuse: true               # a command runs again only if what it sees has changed
targets: [runtime]        # so each answer has to come from an inspection of it

deliverables:
  verifiers:
    description: How many verifiers are present
    file: verifiers.txt
    checks:
      - matches: '^[1-9][0-9]*$'

tasks:
  look:
    inspect: runtime
    outputs: [runtime.json]
  answer:
    needs: [look]
    run: python3 -c 'import json; print(json.load(open("runtime.json"))["roles"]["verifier"])' > verifiers.txt
    outputs: [verifiers.txt]
