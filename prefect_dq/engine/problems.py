"""Why an expectation gives no verdict, or none on the fast path."""


class CannotEvaluate(Exception):
    """The expectation is errored. The message names the cause and holds no cell value."""


class NeedsGx(Exception):
    """The fast path cannot give GX's answer, so GX's own engine computes it. The message says why."""
