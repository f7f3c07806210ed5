"""The sentences that the terminal, the report, MLflow and the card share. All of it is plain text."""
