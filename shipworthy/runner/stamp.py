"""What an on-demand server takes from the command that starts it, and whether another command would give it the same.

Every command works this out, so it reads no file and imports nothing that the client does not.
"""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping

from shipworthy.home import home

# In a checkout. A wheel has them inside the package.
_SOURCES = ("activities", "api", "models", "runtime", "scoring", "services", "shipworthy", "web", "workflows")
_PROVIDERS = """
    AGENTCORE ANTHROPIC AWS AZURE BEDROCK CHATGPT CLOUDFLARE CLOUDSDK DASHSCOPE DATABRICKS DATAROBOT FIREWORKS GCLOUD
    GEMINI GIGACHAT GITHUB_COPILOT GOOGLE GRADIENT_AI HF IDENTITY LITELLM MSI OCI OLLAMA OPENAI OPENROUTER OR PREDIBASE
    SNOWFLAKE VERTEX VERTEXAI WATSONX WX XAI
"""
# The first pattern that a variable's name matches gives its part. The server gets no variable that matches none, so
# whatever it could use is either compared or harmless.
_PARTS = {
    "withheld": r"SHIPWORTHY_(URL|TOKEN|HOME|PYTHON|MODE|SIGNATURE|REQUIRE_SERVING|AGENT_.*)",
    "settings": r"SHIPWORTHY_.*|PG[A-Z]+",
    "python": r"PYTHON(PATH|HOME|USERBASE|NOUSERSITE)|(DY)?LD_LIBRARY_PATH",
    "keys": r"(.*_)?(KEY|APIKEY|TOKEN|SECRET|PASSWORD|CREDENTIALS|JWT)",
    "addresses": rf"({'|'.join(_PROVIDERS.split())})_.*|.*_(BASE|BASE_URL|API_URL|API_VERSION|PROXY|CA_BUNDLE)|SSL_.*",
    "harmless": r"PATH|HOME|USER|LOGNAME|LANG|LC_.*|TZ|TMPDIR|XDG_(CACHE|CONFIG)_HOME|PYTHON.*|COVERAGE_.*",
}
_PART_OF = re.compile("|".join(f"(?P<{part}>{pattern})" for part, pattern in _PARTS.items()))
_NAMES_A_PATH = ("_FILE", "_DIR", "_BINARY", "_BUNDLE", "_CREDENTIALS", "_TLS_CA", "_TLS_CERT", "_TLS_KEY")


def server_environment() -> dict[str, str]:
    parts = _by_part(os.environ)
    given = {name: value for part in parts.keys() - {"withheld"} for name, value in parts[part].items()}
    return given | {"SHIPWORTHY_HOME": str(home())}


def stamp(*, with_code: bool = True) -> dict[str, str]:
    """A digest for each part of what a server would be started with, here and now."""
    parts = _by_part(os.environ)
    return {
        **({"code": _digest(_sources())} if with_code else {}),
        "python": _digest([sys.prefix, *_libraries(), *map(repr, parts["python"].items())]),
        **{part: _digest(map(repr, parts[part].items())) for part in ("settings", "keys", "addresses")},
    }


def _by_part(environment: Mapping[str, str]) -> dict[str, dict[str, str]]:
    parts: dict[str, dict[str, str]] = {part: {} for part in _PARTS}
    for name in environment:
        if (found := _PART_OF.fullmatch(name.upper())) and (value := environment[name]):
            parts[str(found.lastgroup)][name] = _absolute(name.upper(), value)
    return parts


def _absolute(name: str, value: str) -> str:
    """The server does not stay in this folder, so a relative path would lose its meaning."""
    if name.endswith(("PYTHONPATH", "_LIBRARY_PATH")):
        return os.pathsep.join(map(os.path.abspath, value.split(os.pathsep)))
    is_path = name == "SHIPWORTHY_CACHE_DIR" or (name.endswith(_NAMES_A_PATH) and os.path.exists(value))
    return os.path.abspath(os.path.expanduser(value)) if is_path else value


def _libraries() -> set[str]:
    """Each installed library has a folder whose name holds its version."""
    folders = [each for each in sys.path if each.endswith(("site-packages", "dist-packages")) and os.path.isdir(each)]
    return {name for folder in folders for name in os.listdir(folder) if name.endswith(".dist-info")}


def _sources() -> Iterator[str]:
    package = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    root = os.path.dirname(package)
    if os.path.isdir(f"{package}/_server"):
        return _files_in([package])
    return _files_in(f"{root}/{name}" for name in (*_SOURCES, "worker.py"))


def _files_in(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        try:
            if "." in os.path.basename(path):
                yield _version_of(path)
            else:
                yield from _files_in(
                    f"{path}/{name}" for name in os.listdir(path) if name != "__pycache__" and name[0] != "."
                )
        except OSError:  # An editor's scratch file, or one without an extension.
            continue


def _version_of(path: str) -> str:
    found = os.stat(path)
    return f"{path} {found.st_size} {found.st_mtime_ns}"


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode(errors="surrogatepass")).hexdigest()
