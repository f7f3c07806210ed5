"""The layers. Each is written once, for training, prediction and export, on any device.

Values are laid out members × units × rows, where the members are the trials of a pack. A lone model is a pack
of one. Rows come last, so that a softmax over a few units runs along whole vectors.
"""
