objective: Name the sky's colour
deliverables:
  colour: {file: colour.txt, checks: [{contains: blue}]}
tasks:
  guess:
    each: [red, blue]
    keep: first
    attempts: 1
    resume: true
    run: echo "$MISSION_ITEM" > colour.txt
    outputs: [colour.txt]
