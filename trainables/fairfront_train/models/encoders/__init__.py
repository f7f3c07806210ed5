"""Encoders map a batch of inputs to h. Each takes `(features, generator)`; no generator means no dropout."""
