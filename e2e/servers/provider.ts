// A real OpenID provider, with its development pages: any name and password sign in.
// Arguments: the port, and the redirect URI of the client "console".
import Provider from "oidc-provider";

const [port, consoleRedirect]: string[] = process.argv.slice(2);

new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "console", client_secret: "console-secret", redirect_uris: [consoleRedirect] }],
  scopes: ["openid", "offline_access", "mcp"],
  cookies: { names: { session: `session-${port}` } }, // cookies ignore the port
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_: unknown, resource: string) => ({ scope: "mcp", audience: resource, accessTokenFormat: "jwt" }),
    },
  },
}).listen(Number(port), "127.0.0.1");
