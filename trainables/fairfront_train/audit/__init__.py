"""The outside audit: task metrics, gaps, and attackers that had no part in training.

It imports nothing here, since the driver reads `sampling` and should not wait for torch.
"""
