// A real OpenID provider with revocation, whose client "gateway" proves itself with a private key.
// Arguments: the port, the client's redirect URI, and the file of its certificate.
// It prints each grant that it revokes.
import { createPublicKey, generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, redirect, certificate]: string[] = process.argv.slice(2);
const key = { ...createPublicKey(readFileSync(certificate)).export({ format: "jwk" }), kid: "k1" };
const other = { ...generateKeyPairSync("ed25519").publicKey.export({ format: "jwk" }), kid: "k0" };

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{
    client_id: "gateway", token_endpoint_auth_method: "private_key_jwt", jwks: { keys: [other, key] },
    grant_types: ["authorization_code", "refresh_token"], redirect_uris: [redirect],
  }],
  scopes: ["openid", "offline_access", "mcp"],
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_: unknown, resource: string) => ({ scope: "mcp", audience: resource, accessTokenFormat: "jwt" }),
    },
  },
});
provider.on("grant.revoked", (ctx: any) => console.log(`revoked a grant of ${ctx.oidc.client.clientAuthMethod}`));
provider.listen(Number(port), "127.0.0.1");
