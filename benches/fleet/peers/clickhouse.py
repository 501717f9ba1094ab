"""ClickHouse's side of the benchmark: TASK FOLDER FILE... Prints its figures as JSON."""

import json
import sys
import time

from chdb.session import Session

COLUMNS = {
    "start": "Int64",
    "gpu": "UInt32",
    "length_ms": "UInt32",
    "energy_joules": "UInt32",
    "memory_mib": "UInt32",
    "utilization": "UInt16",
    "contract": "UInt16",
}
CODECS = ["ZSTD(3)", "Delta, ZSTD(3)", "DoubleDelta, ZSTD(3)", "T64, ZSTD(3)", "T64('bit'), ZSTD(3)"]
# What scans fastest, of no compression and LZ4, is what each query is credited with.
FAST_CODECS = ["LZ4", "NONE"]
ACTIVE_HOURS = "sum(toUInt64(utilization) * length_ms) / 36e9"
QUERIES = {
    "joining allocations": f"""
        select a.contract, {ACTIVE_HOURS} from samples s
        asof join allocations a on s.gpu = a.gpu and s.start >= a.start
        where s.start < a.end group by a.contract""",
    "rows labelled beforehand": f"select contract, {ACTIVE_HOURS} from samples where contract > 0 group by contract",
}


def rows_of(session: Session, query: str) -> list[list[str]]:
    return [line.split("\t") for line in str(session.query(query, "TSV")).splitlines()]


def load(session: Session, rows: str, codecs: dict[str, str]) -> float:
    """Stores the columns that have a codec, and returns the seconds that the insert took."""
    columns = ", ".join(f"{name} {COLUMNS[name]} codec({codec})" for name, codec in codecs.items())
    structure = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    session.query("drop table if exists samples sync")
    session.query(f"create table samples ({columns}) engine MergeTree order by (gpu, start)")
    started = time.perf_counter()
    session.query(f"insert into samples select {', '.join(codecs)} from file('{rows}', RowBinary, '{structure}')")
    seconds = time.perf_counter() - started
    session.query("optimize table samples final")
    return seconds


def smallest(session: Session, rows: str) -> tuple[str, float, int]:
    names = [name for name in COLUMNS if name != "contract"]
    tried: dict[str, list[tuple[int, str]]] = {name: [] for name in names}
    for codec in CODECS:
        load(session, rows, dict.fromkeys(names, codec))
        sizes = "select column, column_bytes_on_disk from system.parts_columns where table = 'samples' and active"
        for name, size in rows_of(session, sizes):
            tried[name].append((int(size), codec))
    seconds = load(session, rows, {name: min(sizes)[1] for name, sizes in tried.items()})
    total = rows_of(session, "select sum(bytes_on_disk) from system.parts where table = 'samples' and active")
    return rows_of(session, "select version()")[0][0], seconds, int(total[0][0])


def sums(session: Session, rows: str, allocations: str) -> list[tuple[str, float, float]]:
    structure = "gpu UInt32, start Int64, end Int64, contract UInt16"
    session.query(f"create table allocations engine Memory as select * from file('{allocations}', CSV, '{structure}')")
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in QUERIES}
    for codec in FAST_CODECS:
        load(session, rows, dict.fromkeys(["start", "gpu", "length_ms", "utilization", "contract"], codec))
        for name, query in [*QUERIES.items()] * 5:
            started = time.perf_counter()
            hours = sum(float(row[1]) for row in rows_of(session, query))
            runs[name].append(((time.perf_counter() - started) * 1000, hours))
    return [(name, *min(results)) for name, results in runs.items()]


def main() -> None:
    task, folder, *files = sys.argv[1:]
    with Session(folder) as session:
        session.query("create database bench")
        session.query("use bench")
        print(json.dumps(smallest(session, *files) if task == "smallest" else sums(session, *files)))


main()
