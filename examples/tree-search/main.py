"""Picks a lock that one wrong turn jams for good, by searching over the states of its machine."""

import argparse
import asyncio
import sys

from ramet import AsyncBranch, AsyncRamet, Result

PINS, DEPTH = 5, 3
ENDINGS = ["LL", "LR", "RL", "RR"]  # all ways to set the pins that the search leaves

# The combination and the turns so far are only in this process's memory, and no turn can be undone.
LOCK = f"""
mkfifo /tmp/turns /tmp/answers
(
    for _ in $(seq {PINS}); do ((RANDOM % 2)) && secret+=L || secret+=R; done
    while :; do
        read -r turns </tmp/turns && so_far+=$turns
        [[ $secret == "$so_far"* ]] && pins=${{#so_far}} || pins=0
        echo "$pins $so_far" >/tmp/answers
    done
) >/dev/null 2>&1 &
"""


def check(claim: str, holds: bool) -> None:
    if not holds:
        sys.exit(f"It is not true that {claim}.")


def pins_set(state: Result) -> int:
    return int(state.stdout.split()[0])


def turns_made(state: Result) -> str:
    return state.stdout.partition(" ")[2].strip()


async def turn(ramet: AsyncRamet, branch: AsyncBranch, turns: str) -> Result:
    """Returns the lock's answer, whose commit is a node of the tree."""
    return await ramet.run(branch, f"echo {turns} >/tmp/turns; cat /tmp/answers", timeout_ms=120_000)


async def search(ramet: AsyncRamet, root: Result, branches: list[AsyncBranch]) -> Result:
    """Expands the best state each time, and returns the first with DEPTH pins set."""
    frontier = [root]
    while True:
        best = max(frontier, key=pins_set)
        if pins_set(best) >= DEPTH:
            return best
        frontier.remove(best)
        for way in "LR":
            # The last branch hibernates, which frees its VM and keeps its commits.
            branches.append(await ramet.restore(best, hibernate=branches[-1]))
            child = await turn(ramet, branches[-1], way)
            print(f"{turns_made(child):{PINS}} {f'holds {pins_set(child)}' if pins_set(child) else 'jams'}")
            check("a restored lock knows only its own turns", turns_made(child) == turns_made(best) + way)
            if pins_set(child):
                frontier.append(child)


async def rollout(ramet: AsyncRamet, start: Result, ending: str) -> Result:
    async with (await ramet.fork(start)).releasing() as fork:
        return await turn(ramet, fork, ending)


async def main(rollouts: int) -> None:
    async with AsyncRamet() as ramet:
        branches = [await ramet.spawn()]
        try:
            await ramet.run(branches[0], LOCK)
            best = await search(ramet, await turn(ramet, branches[0], ""), branches)
            endings = [ENDINGS[i % len(ENDINGS)] for i in range(rollouts)]
            ends = await asyncio.gather(*(rollout(ramet, best, ending) for ending in endings), return_exceptions=True)
        finally:
            await asyncio.gather(*(ramet.release(branch) for branch in branches))

    opened = []
    for ending, end in zip(endings, ends, strict=True):
        if isinstance(end, BaseException):  # raised only now, when every fork is released
            raise end
        check("a rollout knows only its own turns", turns_made(end) == turns_made(best) + ending)
        if pins_set(end) == PINS:
            opened.append(ending)
    if rollouts >= len(ENDINGS):
        check("just one ending opens the lock", len(set(opened)) == 1)
        check("it does so in every fork", len(opened) == endings.count(opened[0]))
        print(f"The combination is {turns_made(best)}{opened[0]}.")
    print(f"{len(opened)} of {rollouts} rollouts opened the lock.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=4, metavar="N", help="forks to run at once (default: 4)")
    asyncio.run(main(parser.parse_args().rollouts))
