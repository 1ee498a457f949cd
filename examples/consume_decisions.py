"""Print each decision and outcome once, in order: python consume_decisions.py HOST:PORT CLUSTER"""

import asyncio
import json
import sys

from aiokafka import AIOKafkaConsumer


async def main(brokers, cluster):
    topic, seen = f"placelog.{cluster}.decisions", []
    async with AIOKafkaConsumer(topic, bootstrap_servers=brokers, auto_offset_reset="earliest") as consumer:
        async for record in consumer:
            event = json.loads(record.value)
            if event["position"] > seen:  # otherwise it is a repeat
                seen = event["position"]
                print(*(event[key] for key in ("type", "id", "name", "result", "outcome", "node") if key in event))


asyncio.run(main(*sys.argv[1:]))
