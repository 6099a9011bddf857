"""Posts to vectors, on ONNX Runtime and numpy."""
