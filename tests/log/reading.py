async def values_from(log, position=None):
    """Every value from `position`, or from the oldest record, to the present end."""
    first, end = await log.bounds()
    position, values = position or first, []
    while position.offset < end.offset:
        records, position = await log.read(position, 10_000, 0)
        values += [value for _, value in records]
    return values
