"""Invented names, and a company's worth of tool definitions to hide a task's own among."""

from taskkit import Json, definitions, rng

_GIVEN = "Ada Ben Chloe Dev Elif Femi Greta Hugo Ines Jon Kaito Lena Mateo Nour Olga Priya"
_FAMILY = "Abara Berg Costa Dubois Evans Fischer Gupta Haddad Ito Jansen Kim Lopez Moreau Novak"
_FIRMS = (
    "Alder Birch Cedar Delta Ember Fjord Granite Harbor Iris Juniper Kestrel Lumen Maple Nimbus"
)
_TRADES = "Labs Foods Freight Media Health Energy Retail Systems Works Capital Travel Textiles"

# Service, what it is, and its records with the fields that they have beside an id.
_SERVICES = """
billing: the billing system: invoice customer_id due_date currency, subscription customer_id plan seats, coupon code percent_off expires_at, credit_note invoice_id reason amount, payout bank_account currency amount
crm: the sales CRM: account name industry owner, contact name email account_id, lead name email source, opportunity account_id stage amount, quote opportunity_id expires_at amount
helpdesk: the support desk: ticket subject priority assignee, macro title body folder, article title body locale, survey ticket_id score comment, queue name team schedule
repo: source control: pull_request title branch reviewer, issue title assignee milestone, release tag branch notes, branch name commit protection, webhook url event secret_name
ci: the build service: pipeline name repository branch, runner name platform pool, artifact name pipeline_id expires_at, schedule cron branch timezone, variable name value environment
pager: the paging service: incident title severity service, schedule name team timezone, escalation_policy name team delay_minutes, override schedule_id user starts_at, maintenance_window service starts_at ends_at
metrics: the monitoring service: dashboard title folder owner, alert_rule name expression severity, silence matcher starts_at ends_at, annotation text dashboard_id time, probe url region interval_seconds
chat: team chat: channel name topic visibility, message channel_id text thread_id, reminder user text time, bookmark channel_id title url, user_group name handle owner
calendar: shared calendars: event title starts_at ends_at, room name building seats, booking room_id starts_at ends_at, availability user weekday timezone, invitation event_id email response
drive: file storage: file name folder owner, folder name parent owner, permission file_id email role, comment file_id text author, revision file_id author label
people: the HR system: employee name department manager, leave_request employee_id starts_at ends_at, review employee_id cycle score, job_posting title department location, candidate name email stage
stock: the warehouse system: product sku name supplier, shipment carrier destination status, purchase_order supplier due_date amount, bin warehouse aisle capacity, stock_count sku warehouse quantity
mail: email marketing: campaign subject audience_id send_at, audience name source owner, template name subject body, subscriber email audience_id status, automation name trigger template_id
cloud: cloud hosting: instance name region machine_type, bucket name region visibility, dns_record name zone value, certificate domain issuer expires_at, snapshot instance_id label region
wiki: the wiki: page title space body, space name owner visibility, label name color space, attachment page_id name url, draft title space author
plan: project planning: project name owner due_date, task title assignee due_date, sprint name starts_at ends_at, milestone name project_id due_date, time_entry task_id user minutes
"""  # noqa: E501
_NUMBERS = "amount seats percent_off score capacity quantity minutes delay_minutes interval_seconds"


def people(count: int) -> list[str]:
    """Distinct names of people."""
    return rng.sample([f"{a} {b}" for a in _GIVEN.split() for b in _FAMILY.split()], count)


def companies(count: int) -> list[str]:
    """Distinct names of companies."""
    forms = ("Ltd", "Inc", "GmbH")
    names = [f"{a} {b} {c}" for a in _FIRMS.split() for b in _TRADES.split() for c in forms]
    return rng.sample(names, count)


def day(first_month: int, last_month: int) -> str:
    """A date in 2025."""
    return f"2025-{rng.randint(first_month, last_month):02}-{rng.randint(1, 28):02}"


def company_tools(count: int) -> list[Json]:
    """Up to 400 definitions from 16 services, without those that a task has defined."""
    tools = []
    for line in _SERVICES.strip().splitlines():
        service, place, records = line.split(": ")
        for record in records.split(", "):
            name, *fields = record.split()
            tools += _tools_of(service, place, name, fields)
    return rng.sample([it for it in tools if it["name"] not in definitions], count)


def _tools_of(service: str, place: str, record: str, fields: list[str]) -> list[Json]:
    noun = record.replace("_", " ")
    key = {f"{record}_id": {"type": "string", "description": f"ID of the {noun}."}}
    values = {field: _field(field, noun) for field in fields}
    paging = {
        "limit": {"type": "integer", "description": "Results per page, at most 100."},
        "cursor": {"type": "string", "description": "Cursor from the previous page."},
    }
    verbs: list[tuple[str, str, Json, list[str]]] = [
        ("list", f"List {noun} records in {place}, newest first.", values | paging, []),
        ("get", f"Get one {noun} from {place} with all of its fields.", key, [*key]),
        ("create", f"Create a new {noun} in {place} and return its ID.", values, fields[:2]),
        ("update", f"Change the given fields of one {noun} in {place}.", key | values, [*key]),
        ("delete", f"Delete one {noun} from {place}. This cannot be undone.", key, [*key]),
    ]
    return [
        {
            "name": f"{service}_{verb}_{record}",
            "description": description,
            "input_schema": {"type": "object", "properties": properties, "required": required},
        }
        for verb, description, properties, required in verbs
    ]


def _field(name: str, noun: str) -> Json:
    if name.endswith(("_at", "_date")):
        return {"type": "string", "description": "Date or time in ISO 8601."}
    kind = "number" if name in _NUMBERS.split() else "string"
    return {"type": kind, "description": f"The {noun}'s {name.replace('_', ' ')}."}
