"""A hosted server on the official SDK, which is its own authorization server: PORT

Its user always consents, unless the scope `refuse` is asked for. Each refresh token is good once,
and a refresh ends the access token before it. The routes under /test/ are the test's controls.
"""

import secrets
import sys
import time

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizeError,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from mcp.types import CallToolResult, TextContent
from starlette.responses import JSONResponse

port = int(sys.argv[1])
origin = f"http://127.0.0.1:{port}"


class Provider:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.life, self.refreshes, self.refused = 3600, 0, 0

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if "refuse" in params.scopes:
            raise AuthorizeError("access_denied", "the user said no")
        code = secrets.token_hex()
        fields = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 600, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue(authorization_code)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        self.access.clear()
        return self.issue(refresh_token)

    async def load_access_token(self, token):
        self.refused += token not in self.access
        return self.access.get(token)

    def issue(self, grant):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        fields = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access[access] = AccessToken(token=access, **fields)
        self.refresh[refresh] = RefreshToken(token=refresh, **fields)
        life, self.life = self.life, 3600
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=life)


provider = Provider()
settings = AuthSettings(
    issuer_url=origin,
    resource_server_url=f"{origin}/mcp",
    required_scopes=["orders"],
    validate_token_resource=True,
    client_registration_options=ClientRegistrationOptions(enabled=True, default_scopes=["orders"]),
)
server = MCPServer("hosted", auth_server_provider=provider, auth=settings, log_level="WARNING")


@server.tool(structured_output=False)
def scopes():
    return " ".join(get_access_token().scopes)


@server.tool()
def quote_token() -> CallToolResult:
    quoted = TextContent(type="text", text=f"bad token {get_access_token().token}")
    return CallToolResult(content=[quoted], is_error=True)


@server.custom_route("/test/{action}", methods=["POST"])
async def control(request):
    match request.path_params["action"]:
        case "end-access":
            provider.access.clear()
        case "end-all":
            provider.access.clear()
            provider.refresh.clear()
        case "shorten-next":
            provider.life = 0
        case "register":
            await provider.register_client(OAuthClientInformationFull(**await request.json()))
    return JSONResponse({"refreshes": provider.refreshes, "refused": provider.refused})


server.run("streamable-http", port=port)
