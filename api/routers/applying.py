"""Applying an eval file."""

from api.auth import Member
from api.exact import make_router
from models.shapes.applying import Applied, EvalFile
from services.applying.files import apply_file

router = make_router("Evals")


@router.post("/apply")
async def apply(caller: Member, body: EvalFile) -> Applied:
    """Stores all that the file describes, or nothing. Applying the same file again changes nothing.

    A member's file may name no URL, key or model, and never makes a version live.
    """
    return await apply_file(caller, body)
