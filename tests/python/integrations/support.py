"""One task for every adapter. Its tools are `stock`, `note` (a write) and `refund` (approved)."""

FAILING = """
await note("first")
try:
    await stock("none")
except ToolError as error:
    print("caught:", error)
await stock("none")
"""

REFUNDS = """
await note("before")
for amount in (5, 7):
    try:
        print(await refund(amount))
    except ToolError as error:
        print(error)
    await note(f"after {amount}")
"""
ALL_DONE = ["before", 5, "after 5", 7, "after 7"]

BATCH = "await asyncio.gather(refund(1), note('beside'), refund(2))"


def shop(done):
    def stock(sku: str, spare: int = 0) -> dict[str, int]:
        """Units on hand.

        Args:
            sku: The product's code.
            spare: How many to leave out.
        """
        if sku == "none":
            raise LookupError("no such product")
        return {"units": len(sku) - spare}

    def note(text: str) -> str:
        """Writes in the log.

        Args:
            text: What to write.
        """
        done.append(text)
        return "7"

    def refund(amount: int) -> str:
        """Pays money back.

        Args:
            amount: In dollars.
        """
        done.append(amount)
        return f"paid {amount}"

    return stock, note, refund


def assert_reports_the_failure(text, message="no such product"):
    assert text.startswith(f"caught: {message}")
    assert f"ToolError: {message}" in text
    assert 'do not repeat (1):\n  note {"text":"first"}' in text
