text = await get_transcript({"meeting_id": "MT-31"})
print(await add_note({"account_id": "A-8", "text": text}))
