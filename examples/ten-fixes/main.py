"""Sets up a failing project once, and tries ten fixes at once, each in a fork of its own."""

import sys
from concurrent.futures import ThreadPoolExecutor

from ramet import Branch, Ramet

MODULE = "def is_leap(year):\n    return {}\n"
BUG = "year % 4 == 0"
TEST = """\
from leap import is_leap

for year, want in {1900: False, 2000: True, 2023: False, 2024: True, 2200: False}.items():
    if is_leap(year) != want:
        raise SystemExit(f"wrong for {year}")
"""
FIXES = [
    "year % 2 == 0",
    "year % 400 == 0",
    "year % 4 == 0 and year % 100 != 0",
    "year % 4 == 0 and year % 100 != 0 or year % 400 == 0",
    "year % 4 == 0 or year % 400 == 0",
    "year % 4 == 0 and year != 1900",
    "year % 4 != 0",
    "year % (400 if year % 100 == 0 else 4) == 0",
    "year % 4 == 0 and year % 200 != 100",
    "year >= 2000",
]
RIGHT = [FIXES[3], FIXES[7]]


def check(claim: str, holds: bool) -> None:
    if not holds:
        sys.exit(f"It is not true that {claim}.")


def attempt(ramet: Ramet, commit_id: str, fix: str) -> tuple[Branch, str]:
    """Returns the fork in which a fix was tried, and the test's complaint."""
    with ramet.fork(commit_id).releasing() as fork:
        ramet.write_file(fork, "/project/leap.py", MODULE.format(fix))
        test = ramet.run(fork, "python3 -B test.py", cwd="/project")
        return fork, (test.stderr.strip() or "no reason given") if test.exit_code else ""


def main() -> None:
    with Ramet() as ramet, ramet.spawn().releasing() as original:
        ramet.write_file(original, "/project/leap.py", MODULE.format(BUG))
        ramet.write_file(original, "/project/test.py", TEST)
        failure = ramet.run(original, "python3 -B test.py", cwd="/project")
        print(f"The test fails at {failure.commit_id}: {failure.stderr.strip()}")
        check("the project starts out failing", failure.exit_code == 1)

        with ThreadPoolExecutor(len(FIXES)) as threads:
            attempts = list(threads.map(lambda fix: attempt(ramet, failure.commit_id, fix), FIXES))

        passed = []
        for fix, (fork, complaint) in zip(FIXES, attempts, strict=True):
            print(f"{'FAIL' if complaint else 'pass'}  {fix:54}{complaint}".rstrip())
            check("each fork starts at the failure", fork.base == failure.commit_id)
            if not complaint:
                passed.append(fix)
        check("just the two right fixes pass", passed == RIGHT)
        check("the original is untouched", ramet.read_file(original, "/project/leap.py").decode() == MODULE.format(BUG))
        print(f"{len(passed)} of {len(FIXES)} fixes pass, and the original is untouched.")


if __name__ == "__main__":
    main()
