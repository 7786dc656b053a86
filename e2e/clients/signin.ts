// Signs in with the TypeScript SDK, knowing only the gateway's URL, and prints its token and its tools.
// Arguments: that URL, and a free port. Someone else opens the address that it prints.
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { type OAuthClientProvider, UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { OAuthClientInformation, OAuthTokens } from "@modelcontextprotocol/sdk/shared/auth.js";

const [url, port]: string[] = process.argv.slice(2);
const redirectUrl = `http://127.0.0.1:${port}/callback`;
const kept: { client?: OAuthClientInformation; tokens?: OAuthTokens; verifier: string } = { verifier: "" };

const authProvider: OAuthClientProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none", application_type: "native" },
  clientInformation: () => kept.client,
  saveClientInformation: (client: OAuthClientInformation) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens: OAuthTokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier: string) => void (kept.verifier = verifier),
  redirectToAuthorization: (address: URL) => console.log(`open ${address}`),
};

const code = new Promise<string>((resolve) => {
  createServer((request: IncomingMessage, response: ServerResponse) => {
    response.setHeader("Content-Type", "text/html").end(`<p id="message">Signed in`);
    resolve(new URL(request.url ?? "", redirectUrl).searchParams.get("code") ?? "");
  }).listen(Number(port), "127.0.0.1");
});

const client = new Client({ name: "e2e", version: "1" });
const first = new StreamableHTTPClientTransport(new URL(url), { authProvider });
await client.connect(first).catch(async (error: Error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
  await first.finishAuth(await code);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { authProvider }));
});
const tools: string[] = (await client.listTools()).tools.map((tool: { name: string }) => tool.name);
console.log(`token ${kept.tokens?.access_token}\ntools ${tools}`);
