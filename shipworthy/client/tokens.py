"""Tokens."""

from collections.abc import Iterator
from typing import TypedDict

from shipworthy.client.transport import Resource, path


class Token(TypedDict):
    id: int
    name: str
    role: str
    owner: str | None
    created_at: str
    revoked_at: str | None


class IssuedToken(Token):
    token: str


class SignInLink(TypedDict):
    url: str
    expires_at: str


class Tokens(Resource):
    def create(self, name: str, role: str) -> IssuedToken:
        """Only this reply holds the `token` itself."""
        return self._call(IssuedToken, "POST", "/tokens", {"name": name, "role": role})

    def revoke(self, token_id: int) -> Token:
        return self._call(Token, "DELETE", path("tokens", token_id))

    def sign_in_link(self, page: str = "") -> SignInLink:
        """A link that signs a browser in as this client's admin token, once, and leads to `page`."""
        return self._call(SignInLink, "POST", "/sign-in-links", {"page": page})

    def list(self) -> Iterator[Token]:
        return self._http.pages("/tokens")
