"""An application that holds an ephemeral, and creates it again in each new session that kazoo opens."""

import sys
import threading

from kazoo.client import KazooClient, KazooState
from kazoo.exceptions import KazooException

connected = threading.Event()
client = KazooClient(sys.argv[1], timeout=60, connection_retry={"max_tries": -1, "max_delay": 0.2})
client.add_listener(lambda state: connected.set() if state == KazooState.CONNECTED else None)
client.start(60)
while connected.wait():
    connected.clear()
    try:
        client.create(sys.argv[2], ephemeral=True)
    except KazooException:
        pass  # The session has lived on with its znode, or another connection will follow.
