"""`bc.export`: writes a model for ONNX Runtime or LiteRT, with one small module for each."""
