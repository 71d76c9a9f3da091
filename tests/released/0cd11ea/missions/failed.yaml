objective: Guess a word
deliverables:
  guess: {file: guess.txt, checks: [{contains: swordfish, hidden: true}]}
  copy: {file: copy.txt, checks: [{matches: .}]}
tasks:
  guess: {run: echo "guess $MISSION_ATTEMPT" > guess.txt, outputs: [guess.txt], attempts: 2}
  copy: {run: cp guess.txt copy.txt, needs: [guess], outputs: [copy.txt]}
