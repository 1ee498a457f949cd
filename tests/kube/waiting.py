import asyncio


async def until(predicate, timeout_s=30):
    async with asyncio.timeout(timeout_s):
        while not predicate():
            await asyncio.sleep(0.02)
