"""Keeps versioned writes and reads in flight on each server of the arguments. Any error or change of state ends it.

Each line of input waits for more progress, and "finish" ends the run.
"""
import os
import sys
import threading
import traceback

from kazoo.client import KazooClient

PAIRS = 32
progress = threading.Condition()
writes = {}


def fail(reason):
    print("failed:", reason, flush=True)
    os._exit(1)


def work(client, path):
    try:
        while True:
            first = writes[path]
            pairs = [(client.set_async(path, b"", version), client.get_async(path)) for version in range(first, first + PAIRS)]
            for version, (written, read) in enumerate(pairs, first + 1):
                if written.get().version != version or read.get()[1].version != version:
                    fail(f"{path} is not at version {version}")
            with progress:
                writes[path] += PAIRS
                progress.notify_all()
    except Exception:
        fail(traceback.format_exc())


for number, server in enumerate(sys.argv[1:]):
    client = KazooClient(server, timeout=30)
    client.start()
    client.add_listener(lambda state: fail(f"state {state}"))
    path = client.create(f"/kazoo{number}", ephemeral=True)
    writes[path] = 0
    threading.Thread(target=work, args=(client, path), daemon=True).start()

for line in sys.stdin:
    with progress:
        before = dict(writes)
        progress.wait_for(lambda: all(writes[path] > before[path] + PAIRS for path in writes))
    if line.strip() == "finish":
        print(f"kazoo made {sum(writes.values())} writes with no change of state", flush=True)
        os._exit(0)
    print("went on", flush=True)
