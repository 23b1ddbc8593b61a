# /// script
# dependencies = ["anthropic"]
# ///
"""Uploads a CSV and saves the chart that the model draws. Only the base URL is toolcell's."""

import os
from pathlib import Path

import anthropic

SALES = b"month,north,south\nJan,12,30\nFeb,18,28\nMar,27,29\nApr,35,24\n"

client = anthropic.Anthropic(base_url=os.getenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:8787"))
upload = client.files.upload(file=("sales.csv", SALES))
response = client.messages.create(
    model="claude-sonnet-5-6",
    max_tokens=4096,
    tools=[{"type": "code_execution_20260120", "name": "code_execution"}],
    messages=[
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Chart these sales, and give me the chart as a PNG."},
                {"type": "container_upload", "file_id": upload.id},
            ],
        }
    ],
)
for block in response.content:
    if block.type == "text":
        print(block.text)
    # The result of a command or a script lists the files that it made.
    elif block.type in ("bash_code_execution_tool_result", "code_execution_tool_result"):
        for output in getattr(block.content, "content", []):
            name = Path(client.files.retrieve_metadata(output.file_id).filename).name
            client.files.download(output.file_id).write_to_file(name)
            print("Saved", name)
