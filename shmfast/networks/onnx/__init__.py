"""The networks as ONNX graphs that any runtime can take."""
