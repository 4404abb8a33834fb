"""What counts as a secret.

`base`, `stock`, `vendors`, `contexts` and `commands` define the detectors. They import detect-secrets, so only
`patterns.build` loads them. The other modules run during a scan and import nothing slow.
"""
