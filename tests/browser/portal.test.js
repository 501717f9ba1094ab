// Every page of the portal in headless Chromium, on the demo's data. With SCREENSHOTS set, each is saved there.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, before, test } from "node:test";

import axe from "axe-core";

import { SCREENS, download, follow, launchBrowser, monthsAgo, open, signInWithToken, startDemo, tabTo, textOf } from "./portal.js";

const CLOSED = `contract=acme&period=${monthsAgo(2)}`;
const LAST = `period=${monthsAgo(1)}`;
const CUSTOMER_PAGES = {
  home: "",
  statements: "statements",
  statement: `statement?${CLOSED}`,
  "statement-outages": `statement/outages?${CLOSED}`,
  line: `line?${CLOSED}&line=reservation/H100/1`,
  map: `map?${CLOSED}`,
  gpu: `map?${CLOSED}&node=h100-02&gpu=h100-02-gpu-3`,
  buyer: `report?period=${monthsAgo(4)}&last=${monthsAgo(2)}`,
  disputes: "disputes",
  dispute: "dispute?id=2",
  query: `disputes/open?${CLOSED}`,
};
const STAFF_PAGES = {
  fleet: `fleet?${LAST}`,
  collectors: "collectors",
  audit: `audit?${LAST}&fresh=1`,
  findings: `findings?${LAST}`,
  finding: `finding?id=${monthsAgo(1)}/reserved_unallocated/borealis/H100`,
  sample: `sample?period=${monthsAgo(2)}&seed=1`,
  changes: `changes?${LAST}`,
  close: `close?${LAST}&fresh=1`,
  outages: `outages?${LAST}`,
  approvals: "approvals",
  approval: "approval?id=2",
  record: "record?name=contracts/acme",
};
const OPERATOR_PAGES = {
  ...STAFF_PAGES,
  overview: "?fresh=1",
  search: "search?q=h100-0",
  contracts: "contracts",
  draft: `statement?contract=borealis&${LAST}`,
  report: CUSTOMER_PAGES.buyer,
  blockers: `close/contract?contract=ibis&${LAST}`,
  decision: "dispute?id=2",
  concession: `records/edit?new=concessions&contract=acme&${LAST}`,
  issue: `close/issue?${LAST}`,
};

let demo, browser;

before(async () => {
  demo = await startDemo();
  browser = await launchBrowser();
});

after(async () => {
  await browser?.close();
  demo?.server.kill();
});

async function signIn(secret, screen, path = "") {
  return signInWithToken(await open(browser, demo.portal + path, screen), secret);
}

test("a customer chooses its role, drills down by keyboard and downloads a statement", async () => {
  const page = await open(browser, demo.portal);
  assert.match(await textOf(page), /It is simulated/);
  await follow(page, "Customer");
  assert.match(await textOf(page), /Acme AI[^]*Spent so far[^]*Left now[^]*Needs attention[^]*Terms/);
  assert.doesNotMatch(await page.locator("body").innerText(), /borealis|cobalt|Fleet/i);

  await page.goto(`${demo.portal}statement?${CLOSED}`);
  assert.match(await textOf(page), /You owe/);
  assert.doesNotMatch(await textOf(page), /DRAFT|support|useful/);
  for (const [link, extension, content] of [
    ["PDF", "pdf", /^%PDF/],
    ["CSV", "csv", /H100 reserved/],
  ]) {
    const file = await download(page, link);
    assert.equal(file.suggestedFilename(), `statement-acme-${monthsAgo(2)}.${extension}`);
    assert.match(await readFile(await file.path(), "latin1"), content);
  }
  for (const link of ["GPUs by hour", "h100-02-gpu-3"]) await follow(page, link);
  await tabTo(page, "The same, as a table");
  await page.keyboard.press("Enter");
  assert.match(await textOf(page), /02:00\s+Down\s+9 hours/);

  assert.equal(await page.evaluate(() => document.cookie), "");
  const cookies = await page.context().cookies();
  await follow(page, "Change role");
  await page.context().addCookies(cookies);
  assert.equal((await page.goto(`${demo.portal}statement?${CLOSED}`)).status(), 401);
});

test("a customer cannot open another customer's pages, or the provider's", async () => {
  const page = await signIn(demo.tokens.customer);
  const theirs = ["contract", "statement", "line", "map", "download", "report", "disputes/open"].map(
    (name) => `${name}?contract=borealis&period=${monthsAgo(2)}&format=html&line=reservation/1`,
  );
  for (const path of [...theirs, ...Object.values(STAFF_PAGES), `map?${LAST}`]) {
    assert.equal((await page.goto(demo.portal + path)).status(), 403, path);
    assert.doesNotMatch(await textOf(page), /Borealis Research|USD/, path);
  }
  await page.goto(demo.portal + CUSTOMER_PAGES.buyer);
  assert.match(await textOf(page), /Acme AI/);
  assert.doesNotMatch(await textOf(page), /Borealis|Cobalt|six stages|Margins/);
});

test("a wrong token is refused, and a right one leads to the page that was asked for", async () => {
  assert.match(await textOf(await signIn("glt_0_0")), /no such token/);
  assert.match(await textOf(await signIn(demo.tokens.auditor, SCREENS.desktop, OPERATOR_PAGES.draft)), /Borealis Research[^]*Draft/);
});

for (const [screen, options] of Object.entries(SCREENS)) {
  test(`every page is accessible, fits and stands alone: ${screen}`, async () => {
    const anonymous = await open(browser, demo.portal, options);
    const faults = [];
    for (const [page, paths] of [
      [anonymous, { "sign-in": "" }],
      [await signIn(demo.tokens.customer, options), CUSTOMER_PAGES],
      [await signIn(demo.tokens.operator, options), OPERATOR_PAGES],
    ]) {
      page.on("request", (request) => assert.ok(request.url().startsWith(demo.portal), request.url()));
      for (const [name, path] of Object.entries(paths)) {
        assert.equal((await page.goto(demo.portal + path)).status(), page === anonymous ? 401 : 200, name);
        if (process.env.SCREENSHOTS) {
          await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${screen}.png`, fullPage: true });
        }
        const width = await page.evaluate(() => document.documentElement.scrollWidth);
        if (width > options.viewport.width) faults.push(`${name}: it is ${width} wide`);
        await page.evaluate(axe.source);
        const { violations } = await page.evaluate(() => window.axe.run({ runOnly: ["wcag2a", "wcag2aa"] }));
        faults.push(...violations.map((it) => `${name}: ${it.id}: ${it.nodes[0].html}`));
      }
    }
    assert.deepEqual(faults, []);
  });
}
