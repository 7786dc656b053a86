model:
  default: some-model
mcp_servers:
  notes:
    command: ./bin/notes
    args: [--title, Café at $5]
    env:
      NOTES_KEY: sample-notes-key
  tickets:
    url: http://tickets.invalid/mcp
    headers:
      Authorization: Bearer ${TICKETS_TOKEN}
    timeout: 30
    tools:
      exclude: purge
      prompts: false
