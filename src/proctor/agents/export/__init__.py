"""Exporting policies as ONNX files that onnxruntime runs alone."""
