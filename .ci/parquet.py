"""Reads an export back with DuckDB, and ties it to the statements: parquet.py FOLDER STATEMENTS_JSON."""

import json
import sys
from decimal import Decimal
from pathlib import Path

import duckdb

folder, report = Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text())
database = duckdb.connect(config={"autoinstall_known_extensions": False})


def total(expression: str, table: str, contract: str | None = None) -> Decimal:
    where = "" if contract is None else f"WHERE contract = '{contract}'"
    ((value,),) = database.sql(f"SELECT {expression} FROM '{folder / table}.parquet' {where}").fetchall()
    return Decimal(value)


assert len(report["statements"]) == 3
for statement in report["statements"]:
    contract = statement["contract"]
    assert total("sum(amount)", "lines", contract) == Decimal(statement["money"]["due"]), contract
    assert total("count(DISTINCT hour(make_timestamp(epoch_us(start_time))))", "usage", contract) == 24
    for kind in ["billable", "active", "idle", "down"]:
        # Each hour is rounded to six decimals.
        assert abs(total(f"sum({kind})", "usage", contract) - Decimal(statement["hours"][kind])) < Decimal("0.001")

active = total("sum(utilization_basis_points * counted_ms)", "samples") / 10_000 / 3_600_000
assert round(active, 6) == Decimal(report["fleet"]["hours"]["active"]), active
print(f"DuckDB read {total('count(*)', 'samples')} samples, and the export ties to the statements.")
