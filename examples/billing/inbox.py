"""Receives gpuledger's webhooks. Each event is stored once, however often it is delivered."""

import json
import sqlite3
import threading
import time
from contextlib import closing
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from standardwebhooks import Webhook, WebhookVerificationError

BODY_BYTES_MAX = 1 << 20
PATIENCE_SECONDS = 60


class Inbox:
    def __init__(self, database: str, port: int, secret: str) -> None:
        self.database = database
        self.verifier = Webhook(secret)
        self.execute("CREATE TABLE IF NOT EXISTS events (id TEXT PRIMARY KEY, kind TEXT, event TEXT)")
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                length = min(int(self.headers.get("content-length", 0)), BODY_BYTES_MAX)
                self.send_response_only(inbox.receive(self.rfile.read(length), dict(self.headers)))
                self.end_headers()

        threading.Thread(target=HTTPServer(("127.0.0.1", port), Handler).serve_forever, daemon=True).start()

    def execute(self, query: str, *values: str) -> list[Any]:
        with closing(sqlite3.connect(self.database)) as connection, connection:
            return connection.execute(query, values).fetchall()

    def receive(self, body: bytes, headers: dict[str, str]) -> HTTPStatus:
        """Answers with success only once the event is stored. Until then, gpuledger sends it again."""
        try:
            event = self.verifier.verify(body, headers)["data"]
        except WebhookVerificationError:
            return HTTPStatus.UNAUTHORIZED
        self.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?)", event["id"], event["kind"], json.dumps(event))
        return HTTPStatus.NO_CONTENT

    def wait_for(self, kind: str) -> dict[str, Any]:
        """A real one would have a worker that acts on each new row."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (rows := self.execute("SELECT event FROM events WHERE kind = ?", kind)):
            if time.monotonic() > deadline:
                raise TimeoutError(f"no {kind} event came")
            time.sleep(0.1)
        event: dict[str, Any] = json.loads(rows[0][0])
        return event
