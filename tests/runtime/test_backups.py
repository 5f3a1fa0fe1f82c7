import io
import stat
import tarfile

import psycopg
import pytest

from tests.support.server import Server, error_line, launch


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A stopped home, and a backup that was made while it ran."""
    folder = tmp_path_factory.mktemp("original")
    with Server(folder / "home") as server:
        server.admin.post("/datasets", name="kept")
        assert launch(server.home, "backup", folder / "live.tar").returncode == 0
    return server.home, folder / "live.tar"


def test_a_backup_restores_to_a_working_home(original, tmp_path):
    home, backup = original
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert launch(tmp_path, "restore", backup).returncode == 0
    assert (tmp_path / "secret-key").read_text().strip() == (home / "secret-key").read_text().strip()
    with Server(tmp_path) as server:
        assert [dataset["name"] for dataset in server.admin.every("/datasets")] == ["kept"]
        assert "already running" in error_line(launch(tmp_path, "restore", backup))


def test_a_stopped_home_is_backed_up_and_restored_into_an_outside_database(original, tmp_path):
    home, _ = original
    backup = tmp_path / "stopped.tar"
    assert launch(home, "backup", backup).returncode == 0
    with Server(home) as server, psycopg.connect(server.info()["database_url"], autocommit=True) as db:
        taken = server.info()["database_url"]
        assert "not empty" in error_line(launch(tmp_path / "new", "restore", backup, database_url=taken))
        db.execute("create database restored")
        empty = taken.replace("/shipworthy?", "/restored?")
        assert launch(tmp_path / "new", "restore", backup, database_url=empty).returncode == 0
        with psycopg.connect(empty) as restored:
            assert restored.execute("select name from datasets").fetchall() == [("kept",)]


def test_restore_overwrites_nothing(original):
    home, backup = original
    assert "is not empty" in error_line(launch(home, "restore", backup))
    assert (home / "postgres/PG_VERSION").exists()


def test_restore_refuses_another_secret_key(original, tmp_path):
    assert "SHIPWORTHY_SECRET_KEY" in error_line(launch(tmp_path, "restore", original[1], secret_key="another"))


def test_a_failed_restore_can_be_tried_again(original, tmp_path):
    cut, garbled, home = tmp_path / "cut.tar", tmp_path / "garbled.tar", tmp_path / "home"
    cut.write_bytes(original[1].read_bytes()[:5000])
    with tarfile.open(garbled, "w") as archive:
        for name in ("database.dump", "secret-key"):
            member = tarfile.TarInfo(name)
            member.size = 4
            archive.addfile(member, io.BytesIO(b"junk"))
    assert "is damaged" in error_line(launch(home, "restore", cut))
    assert "Could not load the backup" in error_line(launch(home, "restore", garbled))
    assert "no file" in error_line(launch(home, "restore", tmp_path / "absent.tar"))
    assert launch(home, "restore", original[1]).returncode == 0


def test_there_is_nothing_to_back_up_in_an_unused_home(tmp_path):
    assert "no database" in error_line(launch(tmp_path / "home", "backup", tmp_path / "b.tar"))
    assert list(tmp_path.iterdir()) == []
