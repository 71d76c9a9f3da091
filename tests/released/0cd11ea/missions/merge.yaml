objective: Make addition add, on the main branch
repository:
  path: calculator
  ref: main
  tests: {run: python run_tests.py, junit: junit.xml}
  must_pass: [test_add]
  apply: merge
deliverables:
  fix: {description: 2 + 3 is 5, checks: [{run: "python -c 'from src.calc import add; assert add(2, 3) == 5'"}]}
tasks:
  add: {run: sed -i 's/a - b/a + b/' src/calc.py, edits: [src/], delivers: [fix]}
