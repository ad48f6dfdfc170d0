"""Changes the tree at /t at random, from the seed in the first argument, and lists it."""

import contextlib
import os
import random
import shutil
import stat
import sys
import zlib

random.seed(sys.argv[1])


def names():
    return [f"{top}/{name}" for top, folders, files in os.walk("/t") for name in folders + files]


def write(path, mode, offset=0):
    with open(path, mode) as file:
        file.seek(offset)
        file.write(random.randbytes(random.choice([0, 1, 1, 5000])))


def swap(path):
    os.unlink(path)
    write(path, "wb")


if not os.path.exists("/t"):
    os.makedirs("/t/wide")
    for n in range(700):  # enough for a hashed folder, and for files far from it
        write(f"/t/wide/a-name-of-some-length-{n}", "wb")
old, folders = names(), [top for top, _, _ in os.walk("/t")]
for _ in range(random.choice([8, 150]) if int(sys.argv[1]) else 150):
    path, new = random.choice(old), f"{random.choice(folders)}/n{random.randrange(99)}"
    change, *arguments = random.choice(
        [
            (os.mkdir, new),
            (write, new, "xb"),
            (write, path, "r+b"),
            (write, path, "r+b", 1 << 20),
            (swap, path),
            (os.truncate, path, 1),
            (os.rename, path, new),
            (os.rename, random.choice(folders[1:]), new),
            (os.link, path, new),
            (os.symlink, "/none" * random.choice([1, 30]), new),
            (os.unlink, path),
            (shutil.rmtree, new),
            (os.chmod, path, 0o700),
            (os.utime, path),
        ]
    )
    with contextlib.suppress(OSError):
        change(*arguments)
        old.append(new)
        folders += [new] if os.path.isdir(new) else []
for path in names():
    mode, content = os.lstat(path).st_mode, ""
    if stat.S_ISREG(mode):
        with open(path, "rb") as file:
            content = (os.path.getsize(path), zlib.crc32(file.read()))
    print(path, mode, os.readlink(path) if stat.S_ISLNK(mode) else content)
