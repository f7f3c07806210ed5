"""What a user asks for: study.yaml, its schema and its search space."""
