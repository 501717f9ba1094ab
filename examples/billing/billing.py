"""What a billing system does: enter a contract, report its use, close the month, and invoice once.

From the repository's root, with a server running:

    pip install -r examples/billing/requirements.txt
    mkdir -p stubs
    python -m grpc_tools.protoc -I proto --python_out=stubs --pyi_out=stubs --grpc_python_out=stubs \\
        proto/gpuledger/v1/*.proto
    PYTHONPATH=stubs python examples/billing/billing.py 127.0.0.1:7420 invoices.db

It is safe to run again. GPULEDGER_TOKEN holds a billing token, if the server needs one. Beyond loopback,
use grpc.secure_channel.
"""

import os
import sqlite3
import sys
from datetime import UTC, datetime

import grpc
from gpuledger.v1 import facts_pb2 as facts
from gpuledger.v1 import ledger_service_pb2 as calls
from gpuledger.v1 import live_pb2 as live
from gpuledger.v1.ledger_service_pb2_grpc import LedgerServiceStub
from gpuledger.v1.statements_pb2 import Statement

CONTRACT = "example"
PERIOD = "2026-06"
TOKEN = os.environ.get("GPULEDGER_TOKEN")
METADATA = (("authorization", f"Bearer {TOKEN}"),) if TOKEN else ()


def june(day: int) -> datetime:
    return datetime(2026, 6, day, tzinfo=UTC)


def write(ledger: LedgerServiceStub, request_id: str, entries: list[facts.Fact]) -> None:
    """A retry under the same request id gets the first answer, and stores nothing twice."""
    changes = [facts.FactChange(fact=fact) for fact in entries]
    request = calls.WriteFactsRequest(changes=changes, request_id=request_id, actor="billing")
    ledger.WriteFacts(request, metadata=METADATA)


def enter_contract(ledger: LedgerServiceStub) -> None:
    contract = facts.Contract(
        id=CONTRACT,
        customer="Example Labs",
        start_time=june(1),
        reservations=[facts.Reservation(model="H100", gpu_count=1, rate="2.10")],
        prices=[facts.ContractPrice(model="H100", rate="3.00")],
    )
    gpus = [facts.Gpu(id=f"example-{n}", node="example", model="H100", start_time=june(1)) for n in range(2)]
    write(ledger, "example-contract", [facts.Fact(contract=contract), *(facts.Fact(gpu=gpu) for gpu in gpus)])


def report_use(ledger: LedgerServiceStub) -> None:
    # Both GPUs for ten days, of which one is reserved: 720 h x 2.10 + 240 h x 3.00.
    start = facts.Allocation(id="job-1", contract=CONTRACT, node="example", start_time=june(1))
    stop = facts.Allocation(id="job-1", end_time=june(11))
    # Any order and any repeat give the same result, so send a message until it is answered.
    for message in (start, stop):
        answer = ledger.ReportUse(live.ReportUseRequest(allocations=[message], actor="billing"), metadata=METADATA)
        for problem in answer.problems:
            print(f"{problem.id}: {problem.message}", file=sys.stderr)


def close_month(ledger: LedgerServiceStub) -> int:
    """Returns the statement's number."""
    request = calls.ClosePeriodRequest(period=PERIOD, contract=CONTRACT, actor="billing", strict=True)
    answer = ledger.ClosePeriod(request, metadata=METADATA)
    (result,) = answer.results
    if result.outcome == calls.CLOSE_OUTCOME_BLOCKED:
        # A blocker with no remedy only points to the loose ends that belong to no contract.
        blockers = [it for it in (*result.blockers, *answer.loose_ends) if it.remedy]
        sys.exit("\n".join(f"{blocker.message} {blocker.remedy}" for blocker in blockers))
    return int(result.number)


def invoice(books: sqlite3.Connection, statement: Statement) -> None:
    """The number is stored with the invoice, so a crash can neither lose nor repeat one."""
    with books:
        # Only after a restore of the ledger: a lost statement may have been invoiced already.
        for lost in statement.may_replace:
            books.execute(
                "UPDATE invoices SET replaced_by = ? WHERE contract = ? AND period = ? AND number BETWEEN ? AND ?",
                (statement.number, statement.contract, statement.period, lost.first_number, lost.last_number),
            )
        row = (statement.number, statement.contract, statement.period, statement.money.due, statement.currency_code)
        books.execute("INSERT INTO invoices VALUES (?, ?, ?, ?, ?, NULL)", row)
    print("Invoice {}: {}, {}, {} {}".format(*row))


def follow(ledger: LedgerServiceStub, books: sqlite3.Connection, until: int) -> None:
    """A real one would never stop, and would come back here after any error."""
    (last,) = books.execute("SELECT coalesce(max(number), 0) FROM invoices").fetchone()
    if last >= until:
        return
    request = calls.StreamStatementsRequest(after_number=last, follow=True)
    for answer in ledger.StreamStatements(request, metadata=METADATA):
        invoice(books, answer.statement)
        if answer.statement.number >= until:
            return


def main(address: str, path: str) -> None:
    books = sqlite3.connect(path)
    # Amounts are decimal strings. Never make floats of them.
    books.execute(
        "CREATE TABLE IF NOT EXISTS invoices "
        "(number INTEGER PRIMARY KEY, contract TEXT, period TEXT, due TEXT, currency TEXT, replaced_by INTEGER)"
    )
    with grpc.insecure_channel(address) as channel:
        ledger = LedgerServiceStub(channel)
        enter_contract(ledger)
        report_use(ledger)
        follow(ledger, books, until=close_month(ledger))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])
