// Package wire reads and edits JSON-RPC messages without decoding them, and
// frames them as lines and as server-sent events.
//
// A message is scanned once. The scan records where the protocol's own members
// lie and steps over payloads. Edits are kept beside the original bytes and
// spliced in on the way out, so whatever was not edited leaves as it came: key
// order, spacing, escapes and the spelling of numbers.
//
// The package knows nothing of upstreams or HTTP, and knows callers only as the names
// of shares in a Budget. Nothing in it is safe for concurrent use, except Budget.
package wire
