"""A stand-in for an X server, for tests that need a display and no browser.

Run in a guest, it goes to the background once it listens. Its screen is 320x200 and of one
colour, which changes with every press. It logs the presses and moves in /tmp/display.log.
"""

import os
import socketserver
import struct

WIDTH, HEIGHT = 320, 200
XTEST, DAMAGE, DAMAGE_EVENT = 130, 131, 91
# Each key has one meaning: printable ASCII, Enter, Tab, Shift and Control. The rest are spare.
KEYS = [*range(32, 127), 0xFF0D, 0xFF09, 0xFFE1, 0xFFE3, *[0] * 21]


class Display(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    presses = 0

    def handle(self):
        self.rfile.read(12)
        setup = struct.pack("<4xI18xBB4xI34xBx", 1 << 21, 8, 7 + len(KEYS), 1, 24)
        self.wfile.write(struct.pack("<B5xH", 1, len(setup) // 4) + setup)
        self.seq, self.shown = 0, Display.presses
        while head := self.rfile.read(4):
            opcode, detail, length = struct.unpack("<BBH", head)
            self.seq += 1
            self.serve(opcode, detail, self.rfile.read(4 * length - 4))

    def reply(self, fields=b"", extra=b"", detail=0):
        head = struct.pack("<BBHI", 1, detail, self.seq, len(extra) // 4)
        self.wfile.write((head + fields).ljust(32, b"\0") + extra)

    def serve(self, opcode, detail, body):
        if opcode == XTEST:
            self.fake(*struct.unpack("<BB18xhh8x", body))
        elif (opcode, detail) == (DAMAGE, 3) and self.shown != Display.presses:
            self.shown = Display.presses
            self.wfile.write(struct.pack("<BxH16xHH8x", DAMAGE_EVENT, self.seq - 1, WIDTH, HEIGHT))
        elif opcode == 98:  # QueryExtension
            self.reply(bytes([1, XTEST if b"XTEST" in body else DAMAGE, DAMAGE_EVENT]))
        elif opcode == 14:  # GetGeometry
            self.reply(struct.pack("<8xHH", WIDTH, HEIGHT))
        elif opcode == 73:  # GetImage
            width, height = struct.unpack_from("<HH", body, 8)
            self.reply(extra=bytes([200, 120, 37 * Display.presses % 256, 0]) * width * height)
        elif opcode == 101:  # GetKeyboardMapping
            self.reply(extra=b"".join(struct.pack("<II", key, key) for key in KEYS), detail=2)
        elif opcode == 100:  # ChangeKeyboardMapping
            KEYS[body[0] - 8] = struct.unpack_from("<I", body, 4)[0]
        elif opcode in (16, 20, 38, 43) or (opcode, detail) == (DAMAGE, 0):
            self.reply()

    def fake(self, event, detail, x, y):
        if event in (2, 4):
            Display.presses += 1
        with open("/tmp/display.log", "a") as log:
            if event == 2:
                print(f"key {KEYS[detail - 8]:x}", file=log)
            elif event == 4:
                print(f"button {detail}", file=log)
            elif event == 6:
                print(f"move {x},{y}", file=log)


server = socketserver.ThreadingTCPServer(("127.0.0.1", 6000), Display)
if os.fork() == 0:
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    server.serve_forever()
