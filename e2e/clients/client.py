"""Lists the gateway's tools and calls some, with the Python SDK.

Arguments: URL, and a JSON list of calls.
"""

import asyncio
import json
import sys
from typing import TypedDict

from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client


class Call(TypedDict):
    name: str
    arguments: dict[str, object]


async def main(url: str, calls: list[Call]) -> None:
    async with streamable_http_client(url) as (read, write, _), ClientSession(read, write) as session:
        version: str = str((await session.initialize()).protocolVersion)
        tools: list[str] = [tool.name for tool in (await session.list_tools()).tools]
        # This SDK parses every URI, so the listing fails if a prefix makes a bad scheme.
        await session.list_resources()
        texts: list[str] = [(await session.call_tool(c["name"], c["arguments"])).content[0].text for c in calls]
        print(json.dumps({"version": version, "tools": tools, "texts": texts}))


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
