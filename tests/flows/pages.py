"""Reads the code blocks of a docs page, leaving out those that it marks as not run."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
LOCAL_API = "http://127.0.0.1:4200/api"

_BLOCK = re.compile(r"^(<!-- not run: [^\n]*\n)?```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def code_of(page, language):
    blocks = _BLOCK.findall((DOCS / page).read_text())
    return [code for not_run, kind, code in blocks if kind == language and not not_run]
