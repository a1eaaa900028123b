"""Reads the code blocks of a docs page, leaving out those that it marks as not run."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
LOCAL_API = "http://127.0.0.1:4200/api"

_BLOCK = re.compile(r"^(<!-- not run: [^\n]*\n)?```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks_of(page):
    """Each block's language and code."""
    return [(kind, code) for not_run, kind, code in _BLOCK.findall((DOCS / page).read_text()) if not not_run]


def code_of(page, language):
    return [code for kind, code in blocks_of(page) if kind == language]
