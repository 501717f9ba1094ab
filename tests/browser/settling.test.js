// Whole jobs in the portal, each by the people who would do it, on the demo's data.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, before, test } from "node:test";

import { BINARY, download, follow, goTo, launchBrowser, monthsAgo, open, press, startDemo, tabTo, textOf } from "./portal.js";

const CONTRACT_COUNT = 32;

let demo, browser, folder, customer, billing, operator;

async function enterAs(role) {
  const page = await open(browser, demo.portal);
  await press(page, new RegExp(`^${role}`));
  return page;
}

before(async () => {
  demo = await startDemo();
  browser = await launchBrowser();
  folder = await mkdtemp(join(tmpdir(), "gpuledger-browser-"));
  customer = await enterAs("Customer");
  billing = await enterAs("Billing staff");
  operator = await enterAs("Operator");
});

after(async () => {
  await browser?.close();
  demo?.server.kill();
  await rm(folder, { recursive: true });
});

/** Sends the page's form that has the field `label`, and gives the text of its review. */
async function review(page, label) {
  await press(page, "Review", page.locator("main form").filter({ has: page.getByLabel(label) }));
  return textOf(page);
}

/** The close as it stands now, and not as it was last worked out. */
async function latestClose() {
  await billing.goto(`${demo.portal}close?period=${monthsAgo(1)}&fresh=1`);
  return textOf(billing);
}

async function approve() {
  await operator.getByLabel("Decision").selectOption("Approve");
  await review(operator, "Decision");
  await press(operator, "Approve and carry it out");
  assert.match(await textOf(operator), /Approved/);
}

test("a customer's claim, made by keyboard, ends in a credit note", async () => {
  const [, earned] = (await textOf(customer)).match(/earned a credit of ([\d,.]+)/);
  await follow(customer, "Claim it");
  await tabTo(customer, "Reason");
  await customer.keyboard.type("Our node was down for <b>nine</b> hours.");
  await follow(customer, "Review");
  assert.ok((await textOf(customer)).includes(`${earned}\u00a0USD is credited`));
  await follow(customer, "Make the claim");
  assert.match(await textOf(customer), /Dispute 3\s+Open/);

  await goTo(billing, "Disputes");
  await press(billing, "Dispute 3");
  assert.match(await textOf(billing), /<b>nine<\/b> hours[^]*h100-02/);
  await billing.getByLabel("Answer to the customer").fill("The switch failed. We are sorry.");
  assert.ok((await review(billing, "Decision")).includes(earned));
  await Promise.all([billing.waitForEvent("load"), billing.getByRole("button", { name: "Uphold it" }).dblclick()]);

  await customer.reload();
  assert.match(await textOf(customer), /Dispute 3\s+Upheld[^]*We are sorry/);
  await press(customer, "Open the credit note");
  assert.match(await textOf(customer), /Statement \d+, a credit note/);
  assert.ok((await textOf(customer)).replaceAll("−", "-").includes(`-${earned}`));
  await goTo(customer, "Statements");
  // The demo begins with one, so the double click has issued no second.
  assert.equal(await customer.getByRole("row", { name: /Credit note/ }).count(), 2);
  await goTo(customer, "Overview");
  assert.doesNotMatch(await textOf(customer), /Claim it/);
});

test("a statement's commands run as printed, and their result goes with a dispute that needs approval", async () => {
  const month = monthsAgo(4);
  await customer.goto(`${demo.portal}statement?contract=acme&period=${month}`);
  for (const name of ["Download the evidence", "Download the public key"]) {
    const file = await download(customer, name);
    await file.saveAs(join(folder, file.suggestedFilename()));
  }
  await mkdir(join(folder, "logs"));
  // The simulated GPU is busy in nearly every hour, so it is in one of these.
  const idleHour = (_, index) => `h100-01-gpu-0,${month}-${10 + index}T00:00:00Z,${month}-${10 + index}T01:00:00Z,0\n`;
  await writeFile(join(folder, "logs/own.csv"), `gpu,start,end,utilization\n${Array.from({ length: 12 }, idleHour).join("")}`);
  const env = { ...process.env, PATH: `${dirname(BINARY)}:${process.env.PATH}` };
  const commands = await customer.locator("main pre").allInnerTexts();
  const [verified, compared] = commands.map((line) => execFileSync("sh", ["-c", line], { cwd: folder, env }).toString());
  assert.match(verified, /recomputed/i);
  assert.match(compared, /h100-01-gpu-0/);

  await press(customer, "Query this statement");
  await customer.getByLabel("Amount that you ask for").fill("2500");
  await customer.getByLabel("Reason").fill("Our logs disagree.");
  await customer.getByLabel("Your own evidence").setInputFiles(join(folder, "differences.json"));
  assert.match(await review(customer, "Reason"), /A comparison with \d+ difference/);
  await press(customer, "Open the dispute");

  await billing.goto(customer.url());
  assert.match(await textOf(billing), /h100-01-gpu-0/);
  await billing.getByLabel("Decision").selectOption("Uphold in part");
  await billing.getByLabel("Amount upheld").fill("2100");
  await billing.getByLabel("Answer to the customer").fill("Most of it stands.");
  assert.match(await review(billing, "Decision"), /second person/);
  await press(billing, /approval/, billing.locator("main form"));
  await customer.reload();
  assert.doesNotMatch(await textOf(customer), /Most of it stands|credit note/);

  await operator.goto(`${demo.portal}approval?id=3`);
  await approve();
  await customer.reload();
  assert.match(await textOf(customer), /Upheld in part[^]*2,100\.00[^]*Open the credit note/);
});

test("a month goes from blocked to closed, with a second person's approval", async () => {
  assert.match(await latestClose(), /Blocked\s+3\b[^]*Held back\s+1\b[^]*Ready\s+28\b/);

  await press(billing, "Harbor Speech");
  await press(billing, "Add a price for L40S");
  await billing.getByLabel("Rate").fill("1.10");
  await billing.getByLabel("Why").fill("The model is new.");
  // Eight GPUs for 80 hours.
  assert.match(await review(billing, "Rate"), /\+704\.00/);
  await press(billing, "Record it");

  await latestClose();
  await press(billing, "Ibis Media");
  await press(billing, "Change");
  await billing.getByLabel("Until").fill(`${monthsAgo(1)}-08T08:00`);
  await billing.getByLabel("Why").fill("It was handed back a day earlier.");
  assert.match(await review(billing, "Until"), /−72\.00/);
  await press(billing, "Record it");

  await billing.goto(`${demo.portal}outages?period=${monthsAgo(1)}`);
  await press(billing, "Classify");
  await billing.getByLabel("Why").fill("The board was replaced.");
  await review(billing, "Cause");
  await press(billing, "Record it");

  assert.match(await latestClose(), /Blocked\s+0\b[^]*Held back\s+1\b[^]*Ready\s+31\b/);
  await press(billing, "Borealis Research");
  await press(billing, "See the approval");
  assert.equal(await billing.getByLabel("Decision").count(), 0);
  await operator.goto(billing.url());
  assert.match(await textOf(operator), /8,000\.00/);
  await approve();

  await latestClose();
  await press(billing, `Close ${CONTRACT_COUNT} contracts`);
  await press(billing, "Review");
  const [, due] = (await textOf(billing)).match(/Due\s+([\d,.]+)/);
  await press(billing, `Issue ${CONTRACT_COUNT} statements`);
  const closed = await latestClose();
  assert.match(closed, /Closed\s+32\b/);
  assert.ok(closed.includes(due), closed);

  await operator.goto(`${demo.portal}changes?period=${monthsAgo(1)}&fresh=1`);
  assert.match(await textOf(operator), /Why: Agreed with the account team\s+Borealis Research[^\n]*billing\s+operator/);
});
