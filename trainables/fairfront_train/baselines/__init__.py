"""The simple methods that a study must beat: boosted trees, plain or under a fair rule, and the incumbent."""
