"""A script for the environment of kontra, cuallee and Soda, since kontra runs only on Polars 1.

Each line that it reads names a validator, checks and a Parquet file. It answers with whether each check passed.
"""

import json
import os
import sys

import duckdb


def by_kontra(checks, path):
    import kontra
    from kontra import rules

    kinds = {"not null": rules.not_null, "range": rules.range, "unique": rules.unique}
    kinds |= {"set": rules.allowed_values, "regex": rules.regex}
    listed = [kinds[kind](*arguments, id=str(at)) for at, (kind, *arguments) in enumerate(checks)]
    found = kontra.validate(path, rules=listed, save=False, tally=True)  # without `tally` it stops at one bad row
    return [rule.passed for rule in sorted(found.rules, key=lambda rule: int(rule.rule_id))]


def by_cuallee(checks, path):
    from cuallee import Check

    check = Check(table_name=path)
    kinds = {"not null": check.is_complete, "unique": check.is_unique, "regex": check.has_pattern}
    kinds["range"] = lambda column, *bounds: check.is_between(column, bounds)
    kinds["set"] = lambda column, values: check.is_contained_in(column, tuple(values))
    for kind, *arguments in checks:
        kinds[kind](*arguments)
    with duckdb.connect() as connection:
        return [status == "PASS" for status in check.validate(connection).status]


def by_soda(checks, path):
    from soda_core.common.yaml import ContractYamlSource
    from soda_core.contracts.contract_verification import ContractVerificationSession
    from soda_duckdb import DuckDBDataSource

    kinds = {
        "not null": lambda: ("missing", {}),
        "range": lambda low, high: ("invalid", {"valid_min": low, "valid_max": high}),
        "unique": lambda: ("duplicate", {}),
        "set": lambda values: ("invalid", {"valid_values": values}),
        "regex": lambda regex: ("invalid", {"valid_format": {"name": "format", "regex": regex}}),
    }
    columns = {}
    for at, (kind, column, *arguments) in enumerate(checks):
        name, settings = kinds[kind](*arguments)
        columns.setdefault(column, []).append({name: {"name": str(at), **settings}})
    listed = [{"name": column, "checks": found} for column, found in columns.items()]
    contract = ContractYamlSource.from_str(json.dumps({"dataset": "files/main/trips", "columns": listed}))
    with duckdb.connect() as connection:
        connection.read_parquet(path).create_view("trips")
        source = DuckDBDataSource.from_existing_cursor(connection, "files")
        [found] = ContractVerificationSession.execute(
            [contract], data_source_impls=[source]
        ).contract_verification_results
    return [one.is_passed for one in sorted(found.check_results, key=lambda one: int(one.check.name))]


if __name__ == "__main__":
    os.environ["SODA_CORE_TELEMETRY_ENABLED"] = "false"  # Soda reads it when it is imported
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        passed = {"kontra": by_kontra, "cuallee": by_cuallee, "Soda": by_soda}[name](*arguments)
        print(json.dumps(passed), file=answers, flush=True)
