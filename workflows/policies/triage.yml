# The policy of the triage recipe. Anyone can start that run, so it reaches the model alone and is kept short.
version: 1

actions:
  labels:
    # Name your own labels here. The forge creates one that does not exist.
    allow: [bug, documentation, enhancement, question]
    max: 2

limits:
  timeout: 5m
  budget_usd: 1
