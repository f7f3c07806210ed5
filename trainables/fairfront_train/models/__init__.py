"""The network: an encoder, a head and the adversaries."""
