// Lists the gateway's tools and calls some, with the TypeScript SDK of one era.
// Arguments: URL, "old" or "new", and a JSON list of calls.
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OldTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

interface Call {
  name: string;
  arguments: Record<string, unknown>;
}

const [url, era, encodedCalls]: string[] = process.argv.slice(2);
const calls: Call[] = JSON.parse(encodedCalls);
const info = { name: "e2e", version: "1" };

const client = era === "new" ? new Client(info, { versionNegotiation: { mode: "auto" } }) : new OldClient(info);
const transport = new (era === "new" ? StreamableHTTPClientTransport : OldTransport)(new URL(url));
await client.connect(transport);

const tools: string[] = (await client.listTools()).tools.map((tool: { name: string }) => tool.name);
const texts: string[] = [];
for (const call of calls) {
  texts.push((await client.callTool(call)).content[0].text);
}
console.log(JSON.stringify({ version: transport.protocolVersion, tools, texts }));
await client.close();
