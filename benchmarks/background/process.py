"""Takes one measurement in a process of its own, and prints it. Or it works until stdin closes."""

import asyncio
import json
import sys
from pkgutil import resolve_name


async def main(
    side_name: str, address: str, program: str, works: bool, trial: str | None, size: int
) -> None:
    side = resolve_name(f"{__package__}.{side_name}")(address, program)
    async with side.opened(works=works):
        if trial is None:
            print(json.dumps("ready"), flush=True)
            await asyncio.to_thread(sys.stdin.read)
        else:
            print(json.dumps(await resolve_name(f"{__package__}.{trial}")(side, size)), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*json.loads(sys.argv[1])))
