"""The network, its encoders, and the form in which it is stored."""
