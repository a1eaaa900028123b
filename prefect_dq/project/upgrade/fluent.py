"""An asset of a fluent datasource, from 0.16 on, in the 1.x shape."""

from collections.abc import Mapping
from typing import Any

from prefect_dq.project.entries import Document, checked, entry, named, required
from prefect_dq.project.model import Asset, Request


def upgrade_fluent_asset(datasource: Mapping[str, Any], request: Request) -> Asset:
    """Up to 0.18 the asset held what a batch definition now does."""
    settings = named(entry(datasource, "assets", dict), request.asset or "", "data asset")
    definitions = entry(settings, "batch_definitions", dict)
    order = [_order_by(key) for key in entry(settings, "order_by", list)]
    if request.batch_definition is not None:
        partitioner = entry(named(definitions, request.batch_definition, "batch definition"), "partitioner", dict)
    elif request.partitioner:
        partitioner = dict(request.partitioner)
    elif regex := entry(settings, "batching_regex", str):
        partitioner = {"regex": regex, "sorters": order}
    elif partitioner := entry(settings, "splitter", dict) or entry(settings, "partitioner", dict):
        partitioner["sort_ascending"] = not (order and order[0]["orderby"] == "desc")
    for key in ("name", "id", "batch_definitions", "order_by", "batching_regex", "splitter", "partitioner"):
        settings.pop(key, None)
    source = {key: value for key, value in datasource.items() if key not in ("assets", "id", "name")}
    by_name, by_value = (partitioner, None) if "regex" in partitioner else (None, partitioner or None)
    return Asset(request.asset or "", source, settings, by_name, by_value)


def _order_by(key: Any) -> Document:
    if isinstance(key, str):
        return {"name": key.lstrip("+-"), "orderby": "desc" if key.startswith("-") else "asc"}
    key = checked(key, dict, "Each item of `order_by`")
    return {"name": required(key, "key"), "orderby": "desc" if key.get("reverse") else "asc"}
