"""The kinds of attacker. `audit.suites` says which of them each suite runs."""
