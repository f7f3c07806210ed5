"""One trial on one machine: read data, train against adversaries, attack the result, save the model."""
