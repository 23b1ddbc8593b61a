"""An agent that calls its tools from Python. Needs `pip install anthropic` and an API key."""

import asyncio

import anthropic
from anthropic.types import MessageParam, ToolResultBlockParam

import toolcell


@toolcell.tool(read_only=True)
async def get_team(department: str) -> list[str]:
    """The names of a department's members."""
    return ["Ada", "Grace", "Edsger"] if department == "engineering" else []


@toolcell.tool(read_only=True)
async def get_expenses(name: str) -> list[float]:
    """The amounts that someone claimed this quarter, in dollars."""
    return [len(name) * 10.0 + day for day in range(90)]


async def main(question: str) -> None:
    catalog = toolcell.Catalog([get_team, get_expenses])
    messages: list[MessageParam] = [{"role": "user", "content": question}]
    async with anthropic.AsyncAnthropic() as client, toolcell.Runtime().session(catalog) as session:
        while True:
            response = await client.messages.create(
                model="claude-sonnet-5-6",
                max_tokens=4096,
                tools=[catalog.code_tool()],
                messages=messages,
            )
            if response.stop_reason != "tool_use":
                break
            results: list[ToolResultBlockParam] = []
            for use in (block for block in response.content if block.type == "tool_use"):
                result = await session.run(str(use.input["code"]))
                results.append(
                    {"type": "tool_result", "tool_use_id": use.id, "content": result.text}
                )
            messages.append({"role": "assistant", "content": response.content})
            messages.append({"role": "user", "content": results})
    print(*(block.text for block in response.content if block.type == "text"))


asyncio.run(main("Who in engineering spent the most this quarter?"))
