objective: Make the greeting end with a full stop
reuse: true               # a command runs again only if what it sees has changed

repository:
  path: project           # your own repository goes here
  apply: branch           # the verified change becomes the branch mission/ID
  # With a suite, every test that passes now has to go on passing:
  # tests: python3 -m pytest

deliverables:
  fix:
    checks:               # one has to fail before the change, and all have to pass after it
      - run: test "$(sh greet.sh World)" = "Hello, World."

tasks:
  fix:
    run: sed -i 's/\$1/$1./' greet.sh   # or, with an agent set up: `agent: End the greeting with a full stop.`
    edits: [greet.sh]
    delivers: [fix]
