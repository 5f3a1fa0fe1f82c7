"""What a model is called with. The server's own provider keys never go to a model's `api_base`.

litellm fills in each credential that it is not given from the server's environment, whichever host it is calling.
"""

import os
from typing import Any

from models.tables.agents import Model
from services.core.secrets import decrypt

NO_KEY = "none"
# These use the key that they are given. Others, such as vertex_ai and sagemaker, sign in as the machine regardless.
OWN_KEY_PROVIDERS = (
    "anthropic",
    "azure",
    "bedrock",
    "deepseek",
    "gemini",
    "groq",
    "hosted_vllm",
    "litellm_proxy",
    "mistral",
    "ollama",
    "ollama_chat",
    "openai",
    "openrouter",
)
# litellm prefers these to the keys that it is given, and no argument turns them off.
_AWS_IDENTITIES = ("AWS_PROFILE_NAME", "AWS_ROLE_NAME")


class UnsafeAddress(Exception):
    """Calling the model could send the server's own credentials to its `api_base`."""


def provider_of(model: str) -> str:
    provider, _, name = model.partition("/")
    if provider not in OWN_KEY_PROVIDERS or not name:
        raise UnsafeAddress(
            f"With an api_base, start the model's name with one of {'/, '.join(OWN_KEY_PROVIDERS)}/, so that only its "
            "own key is sent there. Use openai/ for any OpenAI-compatible server."
        )
    return provider


def uses_servers_key(model: str, api_base: str | None, encrypted_credentials: str | None) -> bool:
    """Whether litellm may take this model's key from the server's environment."""
    takes_own_key = model.partition("/")[0] in OWN_KEY_PROVIDERS
    return not api_base and not (takes_own_key and "api_key" in decrypt(encrypted_credentials))


def address_of(model: Model, credentials: dict[str, Any]) -> dict[str, Any]:
    """Arguments for litellm."""
    address = {"model": model.model, "api_base": model.api_base}
    if not model.api_base:
        return address | credentials
    blanks = _aws_blanks(credentials) if provider_of(model.model) == "bedrock" else {"api_key": NO_KEY}
    return address | blanks | credentials


def _aws_blanks(credentials: dict[str, Any]) -> dict[str, str]:
    if names := [name for name in _AWS_IDENTITIES if name in os.environ]:
        raise UnsafeAddress(f"The server's {names[0]} would sign the call to its api_base. Unset one of the two.")
    # An empty key makes Bedrock's calls signed, where a missing one would take the server's bearer token.
    api_key = "" if "aws_secret_access_key" in credentials else NO_KEY
    return {"api_key": api_key, "aws_access_key_id": NO_KEY, "aws_secret_access_key": NO_KEY, "aws_session_token": ""}
