// The portal in headless Chromium, on the demo's data. With SCREENSHOTS set, each page is saved there.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

const BINARY = process.env.GPULEDGER ?? "../../target/debug/gpuledger";
const JUNE = "contract=acme&period=2026-06";
const CUSTOMER_PAGES = {
  contracts: "",
  contract: "contract?contract=acme",
  statement: `statement?${JUNE}`,
  line: `line?${JUNE}&line=downtime_credit`,
  map: `map?${JUNE}`,
  gpu: `map?${JUNE}&node=node-2&gpu=node-2-gpu-3`,
  buyer: "report?period=2026-06&last=2026-08",
};
const STAFF_PAGES = {
  draft: "statement?contract=cobalt&period=2026-06",
  fleet: "fleet?period=2026-06",
  collectors: "collectors",
  findings: "findings?period=2026-06",
  close: "close?period=2026-06",
};
const SCREENS = {
  desktop: { viewport: { width: 1200, height: 900 } },
  dark: { viewport: { width: 1200, height: 900 }, colorScheme: "dark" },
  phone: { viewport: { width: 375, height: 740 }, isMobile: true },
};

let server, browser, portal;
const tokens = {};

before(async () => {
  server = spawn(BINARY, ["demo", "--serve", "--listen", "127.0.0.1:0"], { stdio: ["ignore", "pipe", "inherit"] });
  for await (const line of createInterface(server.stdout)) {
    portal ??= line.match(/http:\S+\/portal\//)?.[0];
    const [, role, secret] = line.match(/(\w+) +(glt_\w+)/) ?? [];
    tokens[role] = secret;
    if (role === "customer") break;
  }
  browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
    // It resolves no name, so nothing can leave loopback.
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
});

after(async () => {
  await browser?.close();
  server.kill();
});

async function signIn(secret, screen = SCREENS.desktop, path = "") {
  const page = await (await browser.newContext(screen)).newPage();
  await page.goto(portal + path);
  await page.getByLabel("Access token").fill(secret);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  return page;
}

/** With the keyboard alone. */
async function follow(page, name) {
  for (let presses = 0; presses < 200; presses++) {
    await page.keyboard.press("Tab");
    if ((await page.evaluate(() => document.activeElement.textContent)) === name) {
      return Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
    }
  }
  assert.fail(`no link called ${name} can be reached`);
}

const textOf = (page) => page.locator("main").innerText();

test("a customer signs in, drills down by keyboard and downloads a statement", async () => {
  const page = await signIn(tokens.customer);
  assert.doesNotMatch(await page.locator("body").innerText(), /borealis|cobalt|Fleet/);
  await follow(page, "acme");
  assert.match(await textOf(page), /so far \(draft\)/);
  await follow(page, "2026-06");
  assert.match(await textOf(page), /You owe\s+12,714\.68/);
  assert.doesNotMatch(await textOf(page), /DRAFT|support|useful/);
  for (const [link, name, content] of [
    ["PDF", "statement-acme-2026-06.pdf", /^%PDF/],
    ["CSV", "statement-acme-2026-06.csv", /downtime_credit.*-1212\.52/],
  ]) {
    const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: link }).click()]);
    assert.equal(file.suggestedFilename(), name);
    assert.match(await readFile(await file.path(), "latin1"), content);
  }
  for (const link of ["Downtime credit", "node-2", "node-2-gpu-3"]) await follow(page, link);
  assert.match(await textOf(page), /2026-06-17 \d\d:00\s+Down\s+(9|10) hours/);
  assert.equal(await page.evaluate(() => document.cookie), "");
  await follow(page, "Sign out");
  assert.equal((await page.goto(`${portal}statement?${JUNE}`)).status(), 401);
});

test("a customer cannot open another customer's pages, or the provider's", async () => {
  const page = await signIn(tokens.customer);
  const theirs = ["contract", "statement", "line", "map", "download", "report"].map(
    (name) => `${name}?contract=borealis&period=2026-06&format=html&line=reservation/1`,
  );
  for (const path of [...theirs, ...Object.values(STAFF_PAGES), "map?period=2026-06"]) {
    assert.equal((await page.goto(portal + path)).status(), 403, path);
    assert.doesNotMatch(await textOf(page), /Borealis Research|13,824/, path);
  }
  await page.goto(portal + CUSTOMER_PAGES.buyer);
  assert.match(await textOf(page), /The buyer's view: Acme AI/);
  assert.doesNotMatch(await textOf(page), /Borealis|Cobalt|six stages|Margins/);
});

test("a wrong token is refused, and a right one leads to the page that was asked for", async () => {
  assert.match(await textOf(await signIn("glt_0_0")), /no such token/);
  assert.match(await textOf(await signIn(tokens.auditor, SCREENS.desktop, STAFF_PAGES.draft)), /DRAFT/);
});

for (const [screen, options] of Object.entries(SCREENS)) {
  test(`every page is accessible, fits and stands alone: ${screen}`, async () => {
    const anonymous = await (await browser.newContext(options)).newPage();
    for (const [page, paths] of [
      [anonymous, { "sign-in": "" }],
      [await signIn(tokens.customer, options), CUSTOMER_PAGES],
      [await signIn(tokens.auditor, options), { ...STAFF_PAGES, report: CUSTOMER_PAGES.buyer }],
    ]) {
      page.on("request", (request) => assert.ok(request.url().startsWith(portal), request.url()));
      for (const [name, path] of Object.entries(paths)) {
        assert.equal((await page.goto(portal + path)).status(), page === anonymous ? 401 : 200, name);
        if (process.env.SCREENSHOTS) {
          await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${screen}.png`, fullPage: true });
        }
        assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= options.viewport.width, name);
        await page.evaluate(axe.source);
        const { violations } = await page.evaluate(() => window.axe.run({ runOnly: ["wcag2a", "wcag2aa"] }));
        assert.deepEqual(violations.map((it) => `${name}: ${it.id}: ${it.nodes[0].html}`), []);
      }
    }
  });
}
