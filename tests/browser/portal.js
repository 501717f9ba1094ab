// Starts the servers and the browser that the portal's tests use, and does what any visitor does.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { resolve } from "node:path";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

export const BINARY = resolve(process.env.GPULEDGER ?? "../../target/debug/gpuledger");

export const SCREENS = {
  desktop: { viewport: { width: 1280, height: 900 } },
  dark: { viewport: { width: 1280, height: 900 }, colorScheme: "dark" },
  phone: { viewport: { width: 375, height: 740 }, isMobile: true },
};

export function launchBrowser() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
    // It resolves no name, so nothing can leave loopback.
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}

/** Runs `demo --serve`, and gives its process, its portal's address and its tokens by role. */
export async function startDemo() {
  const server = spawn(BINARY, ["demo", "--serve", "--listen", "127.0.0.1:0"], { stdio: ["ignore", "pipe", "inherit"] });
  const demo = { server, tokens: {} };
  for await (const line of createInterface(server.stdout)) {
    demo.portal ??= line.match(/http:\S+\/portal\//)?.[0];
    const [, role, secret] = line.match(/(\w+) +(glt_\w+)/) ?? [];
    demo.tokens[role] = secret;
    if (role === "customer") return demo;
  }
  assert.fail("the demo ended before it was ready");
}

/** The month that was `count` months ago, as a period. */
export function monthsAgo(count) {
  const now = new Date();
  return new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - count)).toISOString().slice(0, 7);
}

/** Opens `address` in a browser profile of its own. */
export async function open(browser, address, screen = SCREENS.desktop) {
  const page = await (await browser.newContext(screen)).newPage();
  page.setDefaultTimeout(120_000);
  await page.goto(address);
  return page;
}

export const textOf = (page) => page.locator("main").innerText();

async function andLoad(page, action) {
  await Promise.all([page.waitForEvent("load"), action]);
}

/** Clicks the first link or button in `part` whose name has `name`, and waits for the next page. */
export function press(page, name, part = page.locator("main")) {
  return andLoad(page, part.getByRole("link", { name }).or(part.getByRole("button", { name })).first().click());
}

export function goTo(page, section) {
  return press(page, section, page.getByRole("navigation", { name: "Main" }));
}

export async function signInWithToken(page, secret) {
  await page.getByLabel("Access token").fill(secret);
  await andLoad(page, page.keyboard.press("Enter"));
  return page;
}

/** Presses Tab until the focus is on something whose text or label begins with `name`. */
export async function tabTo(page, name) {
  for (let presses = 0; presses < 200; presses++) {
    await page.keyboard.press("Tab");
    const focused = await page.evaluate(() => (document.activeElement.labels?.[0] ?? document.activeElement).textContent);
    if (focused.trim().startsWith(name)) return;
  }
  assert.fail(`nothing called ${name} can be reached`);
}

/** Follows a link, or presses a button, with the keyboard alone. */
export async function follow(page, name) {
  await tabTo(page, name);
  await andLoad(page, page.keyboard.press("Enter"));
}

export async function download(page, name) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name }).first().click()]);
  return file;
}
