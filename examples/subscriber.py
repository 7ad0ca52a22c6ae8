"""Print each of edgead's alerts once: python subscriber.py [HOST [PORT]]"""

import json
import sys
from collections import deque
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

# After a crash or a lost connection an alert can come twice, with the same id and event.
seen: deque[tuple[str, str]] = deque(maxlen=10_000)


def on_message(_client: Client, _data: Any, message: MQTTMessage) -> None:
    alert = json.loads(message.payload)
    if (alert["id"], alert["event"]) not in seen:
        seen.append((alert["id"], alert["event"]))
        print("{time} {device!r} {kind} {event}: {summary!r}".format(**alert), flush=True)


host = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1"
port = int(sys.argv[2]) if len(sys.argv) > 2 else 1883

# With a fixed id and a lasting session, the broker keeps alerts while this program is away.
client = Client(CallbackAPIVersion.VERSION2, "alert-printer", clean_session=False)
client.on_connect = lambda client, *_: client.subscribe("edgead/alerts/#", qos=1)
client.on_message = on_message
client.connect(host, port)
client.loop_forever()
