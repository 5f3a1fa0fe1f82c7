import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from runtime import programs
from runtime.commands import CommandError
from runtime.settings import Settings


@pytest.fixture
def cache(tmp_path, monkeypatch):
    config = Settings(cache_dir=tmp_path, conda_channel=(tmp_path / "no-channel").as_uri(), temporal_binary=None)
    monkeypatch.setattr(programs, "settings", lambda: config)
    return tmp_path


def test_starts_at_the_same_time_share_one_download(cache, monkeypatch):
    installs = []

    async def install(spec, prefix, downloads):
        installs.append(spec)
        (prefix / "bin").mkdir(parents=True)
        await asyncio.sleep(0.2)
        (prefix / "bin/temporal").touch(0o700)

    monkeypatch.setattr(programs, "_install", install)
    (cache / f"temporalio-cli-{programs.TEMPORAL_VERSION}/bin").mkdir(parents=True)  # from an interrupted download
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(lambda _: programs.temporal(), range(4)))) == 1
    assert len(installs) == 1


def test_a_failed_download_names_the_ways_out(cache):
    with pytest.raises(CommandError, match=r"SHIPWORTHY_CONDA_CHANNEL.*SHIPWORTHY_TEMPORAL_BINARY"):
        programs.temporal()
    assert not list(cache.rglob(".complete"))
