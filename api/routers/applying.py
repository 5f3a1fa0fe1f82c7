"""Applying an eval file."""

from api.auth import Admin
from api.exact import make_router
from models.shapes.applying import Applied, EvalFile
from services.applying.files import apply_file

router = make_router("Evals")


@router.post("/apply")
async def apply(caller: Admin, body: EvalFile) -> Applied:
    """Stores all that the file describes, or nothing. Applying the same file again changes nothing."""
    return await apply_file(caller, body)
