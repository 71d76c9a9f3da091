objective: Make addition add, with the last attempt not yet judged
repository:
  path: calculator
  ref: main
  tests: {run: python run_tests.py, junit: junit.xml}
  must_pass: [test_add]
  apply: patch
budget: {attempts: 2}
deliverables:
  fix: {description: 2 + 3 is 5, checks: [{run: "python -c 'from src.calc import add; assert add(2, 3) == 5'"}]}
tasks:
  add: {run: sed -i 's/a - b/a + b/' src/calc.py, edits: [src/], delivers: [fix]}
  document: {run: echo 'It adds.' >> README, edits: [README], needs: [add], requires: [spare], approval: true}
