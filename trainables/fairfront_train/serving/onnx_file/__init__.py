"""An exported model as one ONNX file, from raw columns to probabilities."""
