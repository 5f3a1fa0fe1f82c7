"""What a managed Postgres does: it closes idle connections, fails over, and limits how long a statement takes."""

import asyncio
import os
from types import SimpleNamespace

import pytest
from psycopg.conninfo import make_conninfo
from pydantic import SecretStr
from sqlalchemy import exc

from api.problems import _outage
from services.core import database, shares
from services.core.database import LARGE_VALUE, copy_rows, sql, transaction, with_db_retry
from services.core.waiting import Watch


@pytest.fixture
def managed(server, monkeypatch):
    """`managed.run(work)` runs a coroutine against a database of this test's own, with a pool of its own."""
    name = f"managed_{os.urandom(6).hex()}"
    server.sql(f"CREATE DATABASE {name}")
    url = make_conninfo(server.info()["database_url"], dbname=name)
    server.sql("CREATE TABLE notes (text text)", url=url)
    monkeypatch.setattr(database, "settings", lambda: SimpleNamespace(database_url=SecretStr(url)))
    engine = database.engine.__wrapped__()
    monkeypatch.setattr(database, "engine", lambda: engine)

    async def run(work):
        try:
            return await asyncio.wait_for(work, 60)
        finally:
            await engine.dispose()

    yield SimpleNamespace(
        run=lambda work: asyncio.run(run(work)),
        alter=lambda change: server.sql(f"ALTER DATABASE {name} {change}"),
        close_all=lambda: server.disconnect_all(name),
        notes=lambda: len(server.sql("SELECT * FROM notes", url=url)),
    )
    server.drop_database(name)


async def note(db):
    await sql(db, "INSERT INTO notes VALUES ('one')")


async def once(work):
    """As a request does it, with no second try."""
    async with transaction() as db:
        return await work(db)


@pytest.mark.parametrize("how", ["closed", "made a standby's"])
def test_a_connection_that_went_bad_while_idle_is_replaced_before_use(managed, how):
    async def work():
        await once(note)
        if how == "closed":
            managed.close_all()
        else:
            await once(lambda db: sql(db, "SET default_transaction_read_only = on"))
        await once(note)

    managed.run(work())

    assert managed.notes() == 2


def test_connections_are_kept_alive_and_used_again(managed):
    async def asked(db):
        raw = await (await db.connection()).get_raw_connection()
        return raw.driver_connection.info.backend_pid, raw.driver_connection.info.get_parameters()["keepalives_idle"]

    async def work():
        return [await once(asked), await once(asked)]

    first, second = managed.run(work())

    assert first == second == (first[0], "15")


def test_a_connection_that_sent_a_large_value_is_replaced_after_its_commit(managed):
    async def write(db, text):
        await note(db)
        return (await sql(db, "SELECT pg_backend_pid(), length(:text)", text=text)).one()[0]

    async def work():
        return [await once(lambda db, size=size: write(db, "x" * size)) for size in (1, LARGE_VALUE + 1, 1)]

    small, large, following = managed.run(work())

    assert (small == large != following, managed.notes()) == (True, 3)


@pytest.mark.parametrize("write", [note, lambda db: copy_rows(db, "notes", [["one"]])])
def test_work_waits_out_a_failover(managed, write):
    tries = []

    async def demoted_meanwhile(db):
        tries.append((await sql(db, "SELECT 1")).scalar())
        if len(tries) == 1:
            await sql(db, "SET TRANSACTION READ ONLY")
            managed.alter("SET default_transaction_read_only = on")
            asyncio.get_running_loop().call_later(0.3, managed.alter, "RESET ALL")
        await write(db)

    managed.run(with_db_retry(demoted_meanwhile))

    assert (len(tries), managed.notes()) == (2, 1)


@pytest.mark.parametrize(
    "statement", ["SELECT pg_sleep(30)", f"SELECT {', '.join(['1'] * 2000)}"], ids=["too slow", "too large"]
)
def test_work_that_meets_a_limit_is_given_up(managed, statement):
    tries = []

    async def work(db):
        tries.append(await sql(db, "SET LOCAL statement_timeout = 200"))
        await sql(db, statement)

    with pytest.raises(exc.OperationalError) as raised:
        managed.run(with_db_retry(work))

    reply = asyncio.run(_outage(None, raised.value))
    assert (len(tries), reply.status_code, "Retry-After" in reply.headers) == (3, 500, False)
    assert b"statement_timeout" in reply.body


def test_one_users_requests_leave_connections_for_the_others(managed):
    holding, held_one, release = [], asyncio.Semaphore(0), asyncio.Event()

    async def hold(user):
        shares.current_user.set(user)
        async with transaction() as db:
            await sql(db, "SELECT")
            holding.append(user)
            held_one.release()
            await release.wait()
            if len(holding) % 2:
                await db.invalidate()

    async def crowd():
        tasks = [asyncio.create_task(hold(user)) for user in ["heavy"] * 30 + ["other"]]
        for _ in range(shares.CONNECTIONS_EACH + 1):
            await held_one.acquire()
        held = sorted(holding)
        release.set()
        await asyncio.gather(*tasks)
        return held

    assert managed.run(crowd()) == ["heavy"] * shares.CONNECTIONS_EACH + ["other"]
    assert len(holding) == 31


def test_a_users_many_jobs_do_not_stand_in_line_ahead_of_anothers():
    order, turns = [], shares.Turns(1)

    async def job(user):
        shares.current_user.set(user)
        async with turns.take():
            order.append(user)
            await asyncio.sleep(0)

    async def crowd():
        await asyncio.gather(*map(job, ["heavy"] * 24 + ["other"]))

    asyncio.run(crowd())

    assert order.index("other") == 1


def test_all_who_wait_share_a_query_and_each_hears_of_its_own_end(managed):
    looks = []

    async def going_on(_, keys):
        looks.append(len(keys))
        if len(looks) == 3:
            raise LookupError
        return [key for key in keys if key >= 100 * len(looks) - 50]

    async def wait(watch, key):
        async with transaction() as db:
            await watch.wait(db, key, 50)
        return len(looks)

    async def crowd():
        watch = Watch(going_on)
        return await asyncio.gather(*(wait(watch, key) for key in range(200)), return_exceptions=True)

    ends = managed.run(crowd())

    assert looks == [200, 150, 50]
    assert all(isinstance(each, int) for each in ends[:150])
    assert all(isinstance(each, LookupError) for each in ends[150:])
