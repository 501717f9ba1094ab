"""A self-serve GPU cloud's billing system: sign up, top up, check, launch, stop, be warned, close and post.

`examples/billing/run` starts a server and runs this beside it. Beyond loopback, use grpc.secure_channel.
"""

import os
import sqlite3
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
from gpuledger.v1 import access_pb2 as access
from gpuledger.v1 import facts_pb2 as facts
from gpuledger.v1 import ledger_service_pb2 as calls
from gpuledger.v1 import live_pb2 as live
from gpuledger.v1 import postings_pb2 as postings
from gpuledger.v1.ledger_service_pb2_grpc import LedgerServiceStub
from gpuledger.v1.statements_pb2 import Statement
from inbox import Inbox

CONTRACT = "nova"
PERIOD = "2026-06"
MODEL = "H100"
DATABASE = "billing.db"

Metadata = tuple[tuple[str, str], ...]


def bearer(secret: str) -> Metadata:
    return (("authorization", f"Bearer {secret}"),)


def token_of(role: str) -> Metadata:
    """Each service has only the role that it needs. The one that reports use can grant nothing."""
    return bearer(Path(f"{role}.token").read_text().strip())


def write(ledger: LedgerServiceStub, request_id: str, fact: facts.Fact) -> None:
    """A retry under the same request id gets the first answer, and stores nothing twice."""
    request = calls.WriteFactsRequest(changes=[facts.FactChange(fact=fact)], request_id=request_id)
    for result in ledger.WriteFacts(request, metadata=token_of("billing")).results:
        if result.message:
            sys.exit(f"{result.name}: {result.message}")


def sign_up(ledger: LedgerServiceStub, start: datetime) -> Metadata:
    """Returns the customer's own token, which reads its contract and nothing else."""
    contract = facts.Contract(
        id=CONTRACT,
        customer="Nova Labs",
        start_time=start,
        wallet=True,
        low_balance="20",
        minimum=timedelta(hours=1),
        prices=[facts.ContractPrice(model=MODEL, rate="3.00")],
    )
    write(ledger, f"sign-up-{CONTRACT}", facts.Fact(contract=contract))
    token = access.Token(name="Nova Labs", role=access.ROLE_CUSTOMER, contracts=[CONTRACT])
    return bearer(ledger.CreateToken(access.CreateTokenRequest(token=token), metadata=token_of("signup")).secret)


def top_up(ledger: LedgerServiceStub, payment_id: str, amount: str, paid: datetime) -> None:
    """Amounts are decimal strings. Never make floats of them."""
    prepayment = facts.Prepayment(contract=CONTRACT, id=payment_id, amount=amount, start_time=paid)
    write(ledger, payment_id, facts.Fact(prepayment=prepayment))


def report(ledger: LedgerServiceStub, message: facts.Allocation) -> None:
    """Any order and any repeat give the same result, so send a message until it is answered."""
    answer = ledger.ReportUse(live.ReportUseRequest(allocations=[message]), metadata=token_of("reporter"))
    for problem in answer.problems:
        print(f"Problem with {problem.id}: {problem.message}")


def launch(ledger: LedgerServiceStub, job: str, gpu_count: int, hours: int) -> None:
    wanted = live.Launch(model=MODEL, gpu_count=gpu_count, duration=timedelta(hours=hours))
    request = live.GetSpendableRequest(contract=CONTRACT, launch=wanted)
    check = ledger.GetSpendable(request, metadata=token_of("reporter")).launch
    print(f"{'Launched' if check.covered else 'Refused'} {job}: {check.reason}")
    if check.covered:
        now = datetime.now(UTC)
        report(
            ledger, facts.Allocation(id=job, contract=CONTRACT, any_of_model=MODEL, gpu_count=gpu_count, start_time=now)
        )


def close_month(ledger: LedgerServiceStub) -> None:
    request = calls.ClosePeriodRequest(period=PERIOD, strict=True, skip_empty=True)
    answer = ledger.ClosePeriod(request, metadata=token_of("billing"))
    if any(result.outcome == calls.CLOSE_OUTCOME_BLOCKED for result in answer.results):
        # A blocker with no remedy only points to the loose ends that belong to no contract.
        blockers = [blocker for result in answer.results for blocker in result.blockers if blocker.remedy]
        sys.exit("\n".join(f"{blocker.message} {blocker.remedy}" for blocker in (*blockers, *answer.loose_ends)))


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
    print("Invoice {}: {}, {}, {} {} due".format(*row))


def invoice_new_statements(ledger: LedgerServiceStub) -> None:
    books = sqlite3.connect(DATABASE)
    books.execute(
        "CREATE TABLE IF NOT EXISTS invoices "
        "(number INTEGER PRIMARY KEY, contract TEXT, period TEXT, due TEXT, currency TEXT, replaced_by INTEGER)"
    )
    (last,) = books.execute("SELECT coalesce(max(number), 0) FROM invoices").fetchone()
    request = calls.StreamStatementsRequest(after_number=last)
    for answer in ledger.StreamStatements(request, metadata=token_of("billing")):
        invoice(books, answer.statement)


def post(ledger: LedgerServiceStub, after_number: int) -> None:
    request = postings.ListPostingsRequest(after_number=after_number)
    while True:
        page = ledger.ListPostings(request, metadata=token_of("billing"))
        for entry in page.entries:
            for posting in entry.postings:
                print(f"Posted {posting.amount} to {posting.account}")
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def main(ledger: LedgerServiceStub, inbox: Inbox) -> None:
    # The customer came in June, so that there is a month to close.
    june = datetime(2026, 6, 1, tzinfo=UTC)
    customer = sign_up(ledger, june)
    top_up(ledger, "payment-1", "100", june)
    end = june + timedelta(hours=20)
    report(
        ledger,
        facts.Allocation(id="job-1", contract=CONTRACT, any_of_model=MODEL, gpu_count=1, start_time=june, end_time=end),
    )
    print("Spendable:", ledger.GetSpendable(live.GetSpendableRequest(contract=CONTRACT), metadata=customer).spendable)

    launch(ledger, "job-2", gpu_count=8, hours=2)
    launch(ledger, "job-3", gpu_count=8, hours=1)
    time.sleep(1)
    report(ledger, facts.Allocation(id="job-3", end_time=datetime.now(UTC)))
    print("Warned:", inbox.wait_for("balance_low")["message"])

    close_month(ledger)
    inbox.wait_for("statement_closed")
    # An event may come twice, so the second call must do nothing.
    invoice_new_statements(ledger)
    invoice_new_statements(ledger)
    post(ledger, after_number=0)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with grpc.insecure_channel(sys.argv[1]) as channel:
        main(LedgerServiceStub(channel), Inbox(DATABASE, int(sys.argv[2]), os.environ["WEBHOOK_SECRET"]))
