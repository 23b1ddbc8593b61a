"""A question on a document that the model has to read in full, so code can filter nothing out."""

from taskkit import rng, tool

PROMPT = """Under contract K-12, how long before its end must we tell the supplier that we are
leaving? Reply in JSON: {"days": n}"""
SEARCHES = ["text of a contract"]

DUTIES = [
    "report any loss of data",
    "answer a written complaint",
    "replace goods that arrive damaged",
    "announce a change of its prices",
    "hand over the records of an audit",
    "name a new account manager",
    "correct an invoice that is in dispute",
    "return equipment that it has borrowed",
]
SITES = ["Leeds", "Lyon", "Porto", "Graz", "Turku", "Ghent"]
notice = rng.choice([45, 60, 75, 120])
clauses = [
    f"For the {site} site, the Supplier shall {duty} within {rng.randint(2, 40)} days, at its own "
    "cost, and shall confirm in writing to the Customer that it has done so."
    for site in SITES
    for duty in DUTIES
]
clauses.insert(
    rng.randrange(len(clauses)),
    f"This agreement continues for a further year unless the Customer objects {notice} days ahead.",
)
contracts = {"K-12": "\n".join(f"{number}. {text}" for number, text in enumerate(clauses, 1))}


@tool
def get_contract(contract_id: str) -> str:
    """Get the full text of a contract."""
    return contracts[contract_id]


def expected() -> object:
    return {"days": notice}
