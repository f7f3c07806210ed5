"""What a study's figures mean, as values. `reporting.wording` turns them into sentences."""
