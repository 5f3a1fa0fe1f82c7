"""The server itself."""

from api.auth import Admin
from api.routes import make_router
from models.schemas.server import ServerActivity
from services.accounts import tokens
from services.maintenance import activity

router = make_router("Server")


@router.get("/server")
async def get_server_activity(caller: Admin) -> ServerActivity:
    """For admins of the `default` environment."""
    await tokens.require_operator(caller)
    return await activity.activity(caller.db)
