"""Why a model was not exported."""


class ExportError(RuntimeError):
    """The message gives the cause. No file was written or changed."""


class MissingOp(Exception):
    """A converter has no form for an op. The argument is the op's type."""
