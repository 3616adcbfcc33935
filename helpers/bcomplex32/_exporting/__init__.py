"""`bc.export`: writes a model for ONNX Runtime or LiteRT, with one small module for each."""


class ExportError(RuntimeError):
    """The message gives the cause. No file was written or changed."""


class MissingOp(Exception):
    """A converter has no form for an op. The argument is the op's type."""
