# The cases that every SDK's lender must pass. README.md explains the fields.
tree:
  outside: 755 folder
  outside/secret: 644 file hush
  lent: 755 folder
  lent/a: 644 file one
  lent/d: 750 folder
  lent/d/f: 755 file two
  lent/empty: 755 folder
  lent/in: symlink d
  lent/out: symlink ../outside
  lent/link: symlink ../outside/secret

cases:
  - name: it lists, reads and hashes
    read_only: true
    steps:
      - {op: list, names: [a, d, empty, in, link, out]}
      - {op: list, entry: {name: d, type: folder, mode: "750", stamp: folder}}
      - {op: list, entry: {name: link, type: symlink, target: ../outside/secret}}
      - {op: list, path: d, entry: {name: f, type: file, mode: "755", size: 3}}
      - {op: read, path: d/f, pieces: [[0, 3]], answer: {size: 3}}
      - {op: digest, path: a, answer: {digest: &one 7692c3ad3540bb803c020b3aee66cd8887123234ea0c6e7143c0add73ff431ed}}
      - {op: list, path: gone, fails: missing}
      - {op: read, path: gone/f, fails: missing}
      - {op: digest, path: gone, fails: missing}
      - {op: read, path: d, fails: other}
      - {op: list, path: a, fails: other}

  - name: a summary changes with a name, a mode or a content
    steps:
      - {op: summarize, paths: &some ["", d, gone], summary: new}
      - {op: summarize, paths: *some, summary: seen}
      - {put: {lent/empty/new: 644 file x}}
      - {op: summarize, paths: *some, summary: seen}
      - {put: {lent/d/f: 755 file longer}}
      - {op: summarize, paths: *some, summary: new}
      - {put: {lent/d: 755 folder}}
      - {op: summarize, paths: *some, summary: new}
      - {put: {lent/gone: 755 folder}}
      - {op: summarize, paths: *some, summary: new}

  - name: no path leaves the folder
    steps:
      - {op: list, path: .., fails: other}
      - {op: list, path: d/../../outside, fails: other}
      - {op: list, path: /d, fails: other}
      - {op: list, path: d/, fails: other}
      - {op: list, path: ., fails: other}
      - {op: read, path: ../outside/secret, fails: other}
      - {op: read, path: d//f, fails: other}
      - {op: digest, path: "a\0", fails: other}
      - {op: stage, path: ../new, fails: other}
      - {op: mkdir, path: ../new, mode: "755", fails: other}
      - {op: remove, path: ../outside/secret, stamp_of: outside/secret, fails: other}
      - {op: stage, fails: other}
      - {op: chmod, mode: "700", stamp_of: lent, fails: other}
      - {op: remove, stamp_of: lent, fails: other}
      - {op: rename, path: new, fails: other}

  - name: no symlink is followed, even inside the folder
    steps:
      - {op: list, path: out, fails: other}
      - {op: list, path: in, fails: other}
      - {op: read, path: in/f, fails: other}
      - {op: read, path: out/secret, fails: other}
      - {op: read, path: link, fails: other}
      - {op: digest, path: link, fails: other}
      - {op: stage, path: out/new, fails: other}
      - {op: mkdir, path: out/new, mode: "755", fails: other}
      - {op: symlink, path: out/new, target: x, fails: other}
      - {op: remove, path: out/secret, stamp_of: outside/secret, fails: other}
      - {op: chmod, path: link, mode: "777", stamp_of: lent/link, fails: changed}
      - {op: summarize, paths: [out, ../outside], summary: new}
      - {put: {outside/new: 644 file x}}
      - {op: summarize, paths: [out, ../outside], summary: seen}

  - name: a write replaces a symlink, and not its target
    steps:
      - {op: stage, path: link}
      - {piece: {offset: 0, data: hi}}
      - {op: write, path: link, size: 2, mode: "644", stamp_of: lent/link}
      - {op: remove, path: out, stamp_of: lent/out}
    changes: {lent/link: 644 file hi, lent/out: null}

  - name: a folder that is lent for reading takes no change
    read_only: true
    steps:
      - {op: stage, path: new, fails: other}
      - {piece: {offset: 0, data: hi}}
      - {op: write, path: new, size: 2, mode: "644", fails: other}
      - {op: mkdir, fails: other}
      - {op: mkdir, path: new, mode: "755", fails: other}
      - {op: symlink, path: new, target: a, fails: other}
      - {op: chmod, path: a, mode: "600", stamp_of: lent/a, fails: other}
      - {op: remove, path: a, stamp_of: lent/a, fails: other}

  - name: a change takes effect if its condition holds, with no more than the nine bits of its mode
    steps:
      - {op: mkdir, path: new, mode: "2777"}
      - {op: stage, path: new/f}
      - {op: write, path: new/f, mode: "4777"}
      - {op: stage, path: a}
      - {piece: {offset: 1, data: hi}}
      - {op: write, path: a, size: 4, mode: "600", stamp_of: lent/a, digest: *one}
      - {op: symlink, path: in, target: /elsewhere, stamp_of: lent/in}
      - {op: chmod, path: d/f, mode: "4700", stamp_of: lent/d/f}
      - {op: remove, path: empty, stamp_of: lent/empty}
    changes:
      lent/new: 777 folder
      lent/new/f: "777 file "
      lent/a: "600 file \0hi\0"
      lent/in: symlink /elsewhere
      lent/d/f: 700 file two
      lent/empty: null

  - name: a change whose condition does not hold leaves nothing
    steps:
      - {op: mkdir, path: a, mode: "755", fails: changed}
      - {op: symlink, path: a, target: x, fails: changed}
      - {op: remove, path: gone, stamp_of: lent/a, fails: changed}
      - {op: remove, path: d, stamp_of: lent/d, fails: changed}
      - {op: remove, path: d/f, stamp_of: lent/d/f, digest: *one, fails: changed}
      - {op: remove, path: link, stamp_of: lent/link, digest: *one, fails: changed}
      - {op: stage, path: a}
      - {op: write, path: a, mode: "644", fails: changed}
      - {op: stage, path: a}
      - {put: {lent/a: 644 file edited}}
      - {op: write, path: a, mode: "644", stamp_of: lent/a, fails: changed}
      - {op: list, names: [a, d, empty, in, link, out]}
      - {op: chmod, path: a, mode: "600", stamp_of: lent/a, fails: changed}
      - {op: remove, path: a, stamp_of: lent/a, fails: changed}

  - name: a staged file serves only its path, and is dropped by the next and at the end
    steps:
      - {op: write, path: new, mode: "644", fails: other}
      - {op: stage, path: new}
      - {op: write, path: another, mode: "644", fails: other}
      - {op: write, path: new, mode: "644", fails: other}
      - {op: stage, path: d/new}
      - {op: stage, path: new}
      - {piece: {offset: 0, data: hi}}

  - name: a piece that cannot be written fails its write
    steps:
      - {op: stage, path: new}
      - {piece: {offset: -1, data: hi}}
      - {op: write, path: new, size: 2, mode: "644", fails: other}

  - name: holes are not sent
    steps:
      - {op: stage, path: sparse}
      - {piece: {offset: 8192, data: x}}
      - {piece: {offset: 12288, data: "\0"}}
      - {piece: {offset: 16384, data: x}}
      - {piece: {offset: 1048576, data: x}}
      - {op: write, path: sparse, size: 2097153, mode: "644"}
      - {op: read, path: sparse, pieces: [[8192, 4096], [16384, 4096], [1048576, 4096]], answer: {size: 2097153}}
    changes: {lent/sparse: 644 sparse file}

  - name: names need not be UTF-8
    steps:
      - {op: mkdir, path: "\xff", mode: "755"}
      - {op: stage, path: "\xff/\xfe\n"}
      - {piece: {offset: 0, data: hi}}
      - {op: write, path: "\xff/\xfe\n", size: 2, mode: "644"}
      - {op: symlink, path: "\xff/\xc3", target: "\xfe\n"}
      - {op: list, path: "\xff", names: ["\xc3", "\xfe\n"], entry: {name: "\xc3", target: "\xfe\n"}}
      - {op: read, path: "\xff/\xfe\n", pieces: [[0, 2]], answer: {size: 2}}
    changes: {"lent/\xff": 755 folder, "lent/\xff/\xfe\n": 644 file hi, "lent/\xff/\xc3": "symlink \xfe\n"}

  - name: the lent folder may be a symlink
    folder: lent/in
    steps:
      - {op: mkdir}
      - {op: list, names: [f]}

  - name: the lent folder is made with those above it
    folder: new/deep
    steps:
      - {op: list, fails: missing}
      - {op: mkdir}
    changes: {new: 755 folder, new/deep: 755 folder}
