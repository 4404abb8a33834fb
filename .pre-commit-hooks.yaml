- id: anvil-merge
  name: keep secrets and damage out of the event log
  entry: anvil-merge hook pre-commit
  language: python
  always_run: true # a commit that deletes the log names no file
  pass_filenames: false
  stages: [pre-commit]
- id: anvil-merge-push
  name: keep secrets in the event log from being pushed
  entry: anvil-merge hook pre-push
  language: python
  always_run: true # a later commit may have removed what an earlier one added
  pass_filenames: false
  stages: [pre-push]
