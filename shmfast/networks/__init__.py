"""The two networks' definition: sizes, weights, the PyTorch reference and the ONNX graph."""
