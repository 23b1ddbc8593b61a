"""An agent that calls its tools from Python. Needs `pip install openai` and an API key."""

import asyncio
import json
from typing import Any

import openai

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
    messages: list[Any] = [{"role": "user", "content": question}]
    async with openai.AsyncOpenAI() as client, toolcell.Runtime().session(catalog) as session:
        while True:
            response = await client.chat.completions.create(
                model="gpt-6-sol", tools=[catalog.code_tool("openai")], messages=messages
            )
            message = response.choices[0].message
            if not message.tool_calls:
                break
            messages.append(message)
            for call in (call for call in message.tool_calls if call.type == "function"):
                result = await session.run(json.loads(call.function.arguments)["code"])
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.text})
    print(message.content)


asyncio.run(main("Who in engineering spent the most this quarter?"))
