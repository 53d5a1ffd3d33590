"""Real work through kazoo. The argument is a connect string with a chroot."""

import queue
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from kazoo import exceptions
from kazoo.client import KazooClient
from kazoo.security import make_acl, make_digest_acl

PATIENCE = 60


def connect(**options):
    client = KazooClient(sys.argv[1], timeout=PATIENCE, **options)
    client.start(PATIENCE)
    return client


def raises(error, call, *args, **options):
    try:
        call(*args, **options)
    except error:
        return True
    return False


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def znodes(zk):
    assert zk.create("/app/config", b"one", makepath=True) == "/app/config"
    assert zk.set("/app/config", b"two", version=0).version == 1
    assert raises(exceptions.BadVersionError, zk.set, "/app/config", b"lost", version=0)
    assert raises(exceptions.NodeExistsError, zk.create, "/app/config")
    assert raises(exceptions.NotEmptyError, zk.delete, "/app")
    assert zk.create("/app/job-", sequence=True) == "/app/job-0000000001"
    path, stat = zk.create("/app/世界", b"x" * 1000000, ephemeral=True, include_data=True)
    assert stat.ephemeralOwner == zk.client_id[0] and zk.get(path)[0] == b"x" * 1000000
    assert sorted(zk.get_children("/app")) == ["config", "job-0000000001", "世界"]
    pending = [zk.set_async("/app/job-0000000001", b"%d" % i) for i in range(500)]
    assert [p.get(PATIENCE).version for p in pending] == list(range(1, 501))


def transactions(zk):
    for version, want in ((7, exceptions.BadVersionError), (1, bool)):
        assert not zk.exists("/app/both")
        transaction = zk.transaction()
        transaction.create("/app/both")
        transaction.check("/app/config", version)
        assert isinstance(transaction.commit()[1], want)
    assert zk.exists("/app/both")


def watches(zk):
    seen = queue.Queue()
    zk.create("/members")
    zk.ChildrenWatch("/members", seen.put)
    assert seen.get(timeout=PATIENCE) == []
    member = connect()
    member.create("/members/m", ephemeral=True)
    assert seen.get(timeout=PATIENCE) == ["m"]
    member.stop()
    assert seen.get(timeout=PATIENCE) == []


def logins(zk):
    by_digest = connect(auth_data=[("digest", "bob:secret")])
    by_sasl = connect(sasl_options={"mechanism": "DIGEST-MD5", "username": "ann", "password": "ann-secret"})
    by_digest.create("/bob", b"b", acl=[make_digest_acl("bob", "secret", all=True)])
    by_sasl.create("/ann", b"a", acl=[make_acl("sasl", "ann", all=True)])
    assert by_digest.get("/bob")[0] == b"b" and by_sasl.get("/ann")[0] == b"a"
    for client, path in ((zk, "/bob"), (zk, "/ann"), (by_digest, "/ann"), (by_sasl, "/bob")):
        assert raises(exceptions.NoAuthError, client.get, path)


def lock(zk):
    zk.create("/counter", b"0")

    def count(name):
        client = connect()
        for _ in range(25):
            with client.Lock("/lock", name):
                # With no version on the write, only the lock prevents a lost update.
                client.set("/counter", b"%d" % (int(client.get("/counter")[0]) + 1))
        client.stop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, "abcd"))
    assert zk.get("/counter")[0] == b"100"


def election(zk):
    leaders, resign = queue.Queue(), queue.Queue()
    clients = {name: connect() for name in "abc"}

    def stand(name):
        clients[name].Election("/election", name).run(lambda: (leaders.put(name), resign.get(timeout=PATIENCE)))

    with ThreadPoolExecutor(3) as pool:
        candidates = []
        for name in clients:
            candidates.append(pool.submit(stand, name))
            wait_for(lambda: name in zk.Election("/election").contenders())
        for name, candidate in zip(clients, candidates):
            assert leaders.get(timeout=PATIENCE) == name and leaders.empty()
            resign.put(None)
            candidate.result(PATIENCE)


def restart(zk):
    held = zk.Lock("/held", "survivor")
    assert held.acquire(timeout=PATIENCE)
    session, states = zk.client_id, queue.Queue()
    zk.add_listener(states.put)
    print("waiting for a restart", flush=True)
    assert [states.get(timeout=PATIENCE) for _ in range(2)] == ["SUSPENDED", "CONNECTED"]
    assert zk.client_id == session
    rival = connect().Lock("/held", "rival")
    assert not rival.acquire(blocking=False)
    zk.stop()
    assert rival.acquire(timeout=PATIENCE)


main = connect()
for work in (znodes, transactions, watches, logins, lock, election, restart):
    work(main)
print("all done")
