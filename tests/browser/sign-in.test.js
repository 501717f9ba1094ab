// Signing in by OpenID Connect, against a certified provider on loopback.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";

import Provider from "oidc-provider";

import { BINARY, launchBrowser, open, press, signInWithToken, textOf } from "./portal.js";

const ACCOUNTS = {
  proposer: { email: "proposer@cloud.example", email_verified: true, groups: ["operations"] },
  approver: { email: "Approver@cloud.example", email_verified: true, groups: ["staff", "operations"] },
  buyer: { email: "buyer@acme.example", email_verified: true },
  unverified: { email: "unverified@acme.example", email_verified: false },
  stranger: { email: "stranger@other.example", email_verified: true, groups: ["staff"] },
};
const STAFF_GRANT = `[[grant]]\nrole = "operator"\ngroups = ["operations"]\n`;
const CUSTOMER_GRANT = `[[grant]]\nrole = "customer"\naddresses = ["@acme.example"]\ncontracts = ["acme"]\n`;

let folder, browser, provider, issuer, server, origin, portal, token;

async function listen() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  return [listener, `http://127.0.0.1:${listener.address().port}`];
}

const run = (...words) => execFileSync(BINARY, [...words, "--data", "ledger"], { cwd: folder }).toString();

async function serve(grants) {
  if (server) await Promise.all([once(server, "exit"), server.kill()]);
  const settings = `issuer = "${issuer}"\nclient_id = "portal"\nclient_secret = "s3cret+/="\nlabel = "Example ID"\n`;
  await writeFile(join(folder, "oidc.toml"), `${settings}scopes = ["email", "groups"]\n${grants}`, { mode: 0o600 });
  const flags = ["--listen", new URL(origin).host, "--public-url", origin, "--oidc", "oidc.toml", "--approval-above", "100"];
  server = spawn(BINARY, ["serve", "--data", "ledger", ...flags], { cwd: folder, stdio: ["ignore", "pipe", "inherit"] });
  await once(createInterface(server.stdout), "line");
}

before(async () => {
  folder = await mkdtemp(join(tmpdir(), "gpuledger-browser-"));
  run("import", resolve("../../examples/demo"));
  [token] = run("token", "create", "--name", "root", "--role", "admin").match(/glt_\w+/);

  // The provider must know the portal's port before the portal starts.
  let placeholder;
  [placeholder, origin] = await listen();
  [provider, issuer] = await listen();
  portal = `${origin}/portal/`;
  const openId = new Provider(issuer, {
    clients: [{ client_id: "portal", client_secret: "s3cret+/=", redirect_uris: [`${portal}sign-in/return`] }],
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    pkce: { required: () => true },
    findAccount: (_, id) => ({ accountId: id, claims: () => ({ sub: id, ...ACCOUNTS[id] }) }),
  });
  provider.on("request", openId.callback());
  await once(placeholder.close(), "close");
  await serve(STAFF_GRANT + CUSTOMER_GRANT);
  browser = await launchBrowser();
});

after(async () => {
  await browser?.close();
  provider?.close();
  if (server) await Promise.all([once(server, "exit"), server.kill()]);
  await rm(folder, { recursive: true });
});

/** Goes through the provider's pages up to its last button. */
async function logIn(account, path) {
  const page = await open(browser, portal + path);
  await press(page, "Sign in with Example ID");
  await page.locator("[name=login]").fill(account);
  await page.locator("[name=password]").fill("any");
  await press(page, "Sign-in", page);
  return page;
}

async function signIn(account, path = "") {
  const page = await logIn(account, path);
  await press(page, "Continue", page);
  return page;
}

test("a group gives a role, and an approval names two people", async () => {
  const proposer = await signIn("proposer", "records/edit?new=concessions&contract=acme&period=2026-06");
  await proposer.getByLabel("Amount").fill("500");
  await proposer.getByLabel("Reason on the statement").fill("Goodwill");
  await proposer.getByLabel("Why").fill("Agreed");
  await press(proposer, "Review");
  await press(proposer, /approval/, proposer.locator("main form"));

  // A second session is still the same person.
  const again = await signIn("proposer", "approval?id=1");
  await again.getByLabel("Decision").selectOption("Approve");
  await press(again, "Review");
  await press(again, "Approve and carry it out");
  assert.match(await textOf(again), /Whoever proposed it may not approve it/);

  const approver = await signIn("approver", "approval?id=1");
  await approver.getByLabel("Decision").selectOption("Approve");
  await press(approver, "Review");
  await press(approver, "Approve and carry it out");
  assert.match(await textOf(approver), /Approved[^]*proposer@cloud\.example[^]*approver@cloud\.example/);
});

test("only a verified address of a granted domain gives a customer its contracts", async () => {
  const buyer = await signIn("buyer");
  assert.match(await textOf(buyer), /Acme AI/);
  assert.equal((await buyer.goto(`${portal}contract?contract=borealis`)).status(), 403);
  for (const account of ["unverified", "stranger"]) {
    const refused = await signIn(account);
    assert.match(await textOf(refused), /has been given no role here/);
    assert.equal((await refused.goto(portal)).status(), 401);
  }
});

test("the provider's answer works once, and only in the browser that asked", async () => {
  const page = await logIn("buyer", "");
  const attempt = await page.context().cookies();
  const answered = page.waitForRequest(/sign-in\/return/);
  await press(page, "Continue", page);
  const answer = (await answered).url();

  const other = await open(browser, answer);
  assert.match(await textOf(other), /not begun in this browser/);
  await other.context().addCookies(attempt);
  await other.goto(answer);
  assert.match(await textOf(other), /Signing in with Example ID failed/);
});

test("a session outlives a restart, but not a change of the grants, and a token still works", async () => {
  const buyer = await signIn("buyer");
  await serve(STAFF_GRANT + CUSTOMER_GRANT);
  assert.equal((await buyer.goto(portal)).status(), 200);
  await serve(STAFF_GRANT);
  assert.equal((await buyer.goto(portal)).status(), 401);
  assert.match(await textOf(await signInWithToken(buyer, token)), /Overview/);
});
