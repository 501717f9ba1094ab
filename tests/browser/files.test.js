// Exported files, read by programs that did not make them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

const BINARY = process.env.GPULEDGER ?? "../../target/debug/gpuledger";
const NAME = "Société Łódź Ελληνική Вычисления";
const LINE_COUNT = 150;

const folder = mkdtempSync(join(tmpdir(), "gpuledger-"));
after(() => rmSync(folder, { recursive: true }));

test("a long PDF has every line, its names, a header on each page, and nothing off the page", () => {
  const charges = Array.from(
    { length: LINE_COUNT },
    (_, index) =>
      `[[contract.charge]]\nid="c${index}"\nperiod="2026-06"\namount="${1000 + index}.25"\nreason="${"w".repeat(index)} item"`,
  );
  const [input, pdf] = ["contracts.toml", "statement.pdf"].map((name) => join(folder, name));
  writeFileSync(input, [`[[contract]]\nid="c"\ncustomer="${NAME}"\nstart=2026-06-01`, ...charges].join("\n"));
  const reconcile = (...flags) => execFileSync(BINARY, ["reconcile", input, "--period", "2026-06", ...flags]);
  reconcile("--provider", "Nimbus", "--format", "pdf", "--out", pdf);
  const [statement] = JSON.parse(reconcile("--format", "json")).statements;
  const grouped = (amount) => amount.replace(/\B(?=(\d{3})+\.)/g, ",");

  const pages = execFileSync("pdftotext", ["-layout", pdf, "-"]).toString().split("\f").slice(0, -1);
  assert.ok(pages[0].includes(NAME) && pages[0].includes(grouped(statement.money.due)));
  assert.equal(statement.lines.length, LINE_COUNT);
  for (const line of statement.lines) {
    const page = pages.find((text) => text.includes(`[${line.id}]`));
    assert.ok(page.includes(grouped(line.amount)), line.id);
    assert.match(page, /Line +GPU-hours +Rate +USD/);
  }
  pages.forEach((page, index) => assert.match(page, new RegExp(`DRAFT.*Page ${index + 1} of ${pages.length}`)));
  assert.match(pages.at(-1), /gpuledger\s+verify/);
  const boxes = execFileSync("pdftotext", ["-bbox", pdf, "-"]).toString();
  for (const [, right, bottom] of boxes.matchAll(/xMax="([\d.]+)" yMax="([\d.]+)"/g)) {
    assert.ok(right < 552 && bottom < 815, `a word ends at ${right}, ${bottom}`);
  }
});
