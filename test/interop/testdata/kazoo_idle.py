"""An idle kazoo client that prints what it hears. It watches each path on its input, and prints the node's data."""

import sys

from kazoo.client import KazooClient

client = KazooClient(sys.argv[1], timeout=600)
client.add_listener(lambda state: print("state", state, flush=True))
client.start(60)
for line in sys.stdin:
    data, _ = client.get(line.strip(), watch=lambda event: print("event", event.type, event.path, flush=True))
    print("data", data.decode(), flush=True)
