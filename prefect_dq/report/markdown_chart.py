"""A check's recent values and its band as a Mermaid chart, the one kind of drawing that Prefect's UI keeps."""

import json

from prefect_dq.report.findings import History
from prefect_dq.report.markdown_syntax import inline
from prefect_dq.report.model import Result
from prefect_dq.report.sentences import describe
from prefect_dq.report.text import counted, join, rounded, text, value

_HIDDEN_AXIS = {"showLabel": False, "showTick": False, "showAxisLine": False}


def chart(result: Result, past: History) -> str:
    """Only numbers enter the diagram, so no name or value can be read as its syntax."""
    bottom, top = past.extent
    edges = [[edge] * len(past.values) for edge in (past.low, past.high) if edge is not None]
    # The axes are hidden, because their labels cannot be read on the UI's dark code block. The caption has the scale.
    size_and_axes = {"width": 640, "height": 110, **dict.fromkeys(("xAxis", "yAxis"), _HIDDEN_AXIS)}
    colours = {"plotColorPalette": ", ".join(["#46c988"] * len(edges) + ["#ff7a7f"]), "backgroundColor": "transparent"}
    lines = [
        f"%%{{init: {json.dumps({'xyChart': size_and_axes, 'themeVariables': {'xyChart': colours}})}}}%%",
        "xychart-beta",
        "y-axis 0 --> 100",
        *(
            f"line {[round(100 * (y - bottom) / (top - bottom), 1) for y in series]}"
            for series in (*edges, past.values)
        ),
    ]
    runs = text(f"The last {counted(len(past.values), 'run')}, ending at ", value(rounded(past.values[-1])))
    caption = text(describe(result)[:20], " ", join("; in green, ", (runs, past.band())), ".")
    return "\n".join([f"📈 {inline(caption)}\n", "```mermaid", *lines, "```"])
