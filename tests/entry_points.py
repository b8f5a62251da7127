"""The four ways to make a call, each as a function that returns the call's result."""

import asyncio


def invoke(app, *inputs, **options):
    return app.invoke(*inputs, **options)


def ainvoke(app, *inputs, **options):
    return asyncio.run(app.ainvoke(*inputs, **options))


def stream(app, *inputs, **options):
    return list(app.stream(*inputs, **options))[-1].data


def astream(app, *inputs, **options):
    async def read():
        return [event async for event in app.astream(*inputs, **options)][-1].data

    return asyncio.run(read())


ENTRY_POINTS = [invoke, ainvoke, stream, astream]
