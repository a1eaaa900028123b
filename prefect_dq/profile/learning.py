"""From batches to a suite: measure, propose rules, and try those that were guessed."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from attrs import evolve

from prefect_dq.engine.column_types import REPEATED
from prefect_dq.model.errors import ProjectError, did_you_mean
from prefect_dq.model.kinds import NUMBERS, TIMES
from prefect_dq.model.report.sensitive import Sensitive, renamed_by
from prefect_dq.model.report.text import counted
from prefect_dq.model.suite import META_KEY, ExpectationSpec, Suite
from prefect_dq.profile import categories, numbers, structure
from prefect_dq.profile.columns import Column, Survey, observe, one_kind
from prefect_dq.profile.numbers import moves
from prefect_dq.profile.rules import Rule, first_of


def learn(
    survey: Survey, name: str, exclude: Collection[str], sensitive: Collection[str]
) -> tuple[Suite, list[Column]]:
    """The suite, and what was seen of its columns. With several partitions, it is for one that is like them."""
    types = survey.types()
    if not types:
        raise ProjectError(
            "There is nothing to learn from: the data has no rows, or its partitions share no column. "
            "Check the data and the chosen partition."
        )
    left_out = _excluded(exclude, types)
    kinds = {column: one_kind(held) for column, held in types.items() if column and column not in left_out}
    if repeated := [column for column in kinds if types[column] == {REPEATED}]:
        raise ProjectError(f"The data has several columns named {repeated[0]!r}. Rename or exclude them.")
    if not kinds:
        raise ProjectError("`exclude` leaves no column to learn from. Leave one in.")

    rows, columns = observe(survey, kinds)
    secret = _secret(sensitive, types, columns, survey)
    columns = [evolve(column, is_sensitive=column.name in secret) for column in columns]
    keys = {key.column.casefold() for batch in survey.batches if batch.partitioning for key in batch.partitioning.keys}
    moving = {column for column in columns if moves(column) or (column.is_flat and column.name.casefold() in keys)}
    rules = [
        *structure.table_rules(list(kinds), len(kinds) == len(types), rows),
        *(() if any(map(categories.is_key, columns)) else structure.repeats_rule(columns)),
        *(rule for column in columns for rule in _column_rules(column, column in moving, columns)),
        *structure.order_rules([column for column in columns if column not in moving or column.kind not in NUMBERS]),
    ]
    notes = f"Learned from {counted(int(rows.sum()), 'row')}"
    notes += f" in {len(rows):,} partitions. It is for one partition at a time." if len(rows) > 1 else "."
    meta = {META_KEY: {"sensitive": sorted(secret)}} if secret else {}
    return Suite(name, tuple(_borne_out(rules, survey)), notes, meta), columns


def _excluded(wanted: Iterable[str], names: Collection[str]) -> set[str]:
    found = set()
    for one in wanted:
        alike = [one] if one in names else [name for name in names if name.strip().casefold() == one.strip().casefold()]
        if not alike:
            raise no_such_column("exclude", one, names)
        found.update(alike)
    return found


def _secret(wanted: Iterable[str], names: Collection[str], columns: Sequence[Column], survey: Survey) -> set[str]:
    """The columns that a run would mask: under another spelling, renamed by a query, or with the name as a field."""
    queries = set(filter(None, (batch.source.query for batch in survey.batches)))
    found = set()
    for one in wanted:
        masked = Sensitive({one}.union(*(renamed_by(query, [one], names) for query in queries)))
        alike = {name for name in names if name in masked}
        alike |= {column.name for column in columns if any(map(masked.is_field_of, column.sample))}
        if not alike:
            raise no_such_column("sensitive", one, names)
        found |= alike
    return found


def no_such_column(option: str, wanted: str, names: Collection[str]) -> ProjectError:
    """A misspelt name is refused, because the column would then be learned after all."""
    return ProjectError(f"`{option}` names {wanted!r}, which is no column of the data.{did_you_mean(wanted, names)}")


def _column_rules(column: Column, is_moving: bool, columns: Sequence[Column]) -> Iterator[Rule]:
    key, is_key = categories.key_rule(column), categories.is_key(column)
    never_null = structure.is_never_null(column, is_key or is_moving or column.kind in TIMES, columns)
    is_open = not is_moving and not column.is_sensitive
    is_category = is_open and categories.is_category(column)
    is_settled = is_category and categories.is_settled(column)

    of_values = list(categories.set_rules(column)) if is_category else []
    if column.kind in NUMBERS and column.spread is not None:
        of_values += numbers.range_rules(column, is_settled) if is_open else numbers.sign_rule(column, columns)
    elif column.sample and not is_settled:
        of_values += categories.pattern_rule(column)
        of_values += categories.length_rule(column) if is_open and not key else ()
    # Bounds admit no text, and words no numbers. Elsewhere only the type tells.
    is_strict = any(rule.spec.severity == "critical" for rule in of_values)
    admits_fractions = column.kind == "integer" and never_null and not is_settled
    admits_numbers = column.sample and not categories.demands_letters(column, is_settled)
    if is_key or not is_strict or admits_fractions or admits_numbers:
        yield from structure.type_rule(column, never_null)
    yield from structure.null_rules(column, never_null, columns)
    if key:
        yield key
    yield from of_values
    if not is_key and not (is_moving and column.distinct.min() < 8):
        yield from _variety_rule(column, is_open, is_settled)


def _variety_rule(column: Column, is_open: bool, is_settled: bool) -> Iterator[Rule]:
    """The strongest that holds of the rules against a column that is stuck."""
    has_segments = is_open and (is_settled or column.kind in ("text", "boolean"))
    is_measure = is_open and not is_settled and column.kind in NUMBERS and column.spread is not None
    deviation = numbers.deviation_rule(column) if is_measure else None
    choices = [
        categories.segments_rule(column) if has_segments else None,
        deviation if deviation and numbers.misses_a_smaller_unit(column) else None,
        categories.distinctness_rule(column),
        deviation,
        categories.variety_rule(column),
    ]
    if any(choices):
        yield first_of(*filter(None, choices))


def _borne_out(rules: Sequence[Rule], survey: Survey) -> Iterator[ExpectationSpec]:
    trials = {
        (choice, number): trial
        for rule in rules
        for choice in rule.choices()
        for number, trial in enumerate(choice.trials)
    }
    _, results = survey.of_partitions(trials)
    for rule in rules:
        for choice in rule.choices():
            if spec := choice.settle(choice.spec, [results[choice, number] for number in range(len(choice.trials))]):
                yield spec
                break
