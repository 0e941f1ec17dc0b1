"""Starts the lit tests' commands by forking a process that has already imported them.

Importing the compiler takes several times as long as most of those commands do. Each still runs in
a process of its own, with its caller's arguments, directory, environment and standard streams.

    python fork_server.py FOLDER

writes a script for each command into FOLDER, prints a line, and serves until its input is closed.
"""

import gc
import marshal
import os
import select
import signal
import socket
import sys
import traceback
from importlib.metadata import entry_points
from pathlib import Path

COMMANDS = ("cthreads-opt", "filecheck", "lit")
CLIENT = """\
#!{python} -SE
import _socket, marshal, os, sys
server = _socket.socket(_socket.AF_UNIX)
server.connect({address!r})
streams = b"".join(k.to_bytes(4, sys.byteorder) for k in range(3))
server.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
server.sendall(marshal.dumps((sys.argv, os.getcwd(), dict(os.environ))))
server.shutdown(_socket.SHUT_WR)
status = server.recv(1)
if not status:
    os.abort()  # so that `not` cannot take a crash for the failure that it expects
sys.exit(status[0])
"""


def run(commands, client):
    """Become the command that a client asks for, and give its exit status."""
    _, streams, _, _ = socket.recv_fds(client, 1, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = open(0, encoding="utf-8")
    sys.stdout, sys.stderr = (open(k, "w", encoding="utf-8") for k in (1, 2))
    sys.argv, folder, variables = marshal.loads(client.makefile("rb").read())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    try:
        return commands[Path(sys.argv[0]).name]()
    except SystemExit as exit_:
        if isinstance(exit_.code, str):
            print(exit_.code, file=sys.stderr)
            return 1
        return exit_.code
    except Exception:
        traceback.print_exc()
        return 1


def serve(folder):
    scripts = entry_points(group="console_scripts")
    commands = {name: scripts[name].load() for name in COMMANDS}
    gc.freeze()  # or each child's collector would touch, and so copy, all of this process
    address = str(folder / "socket")
    listener = socket.create_server(address, family=socket.AF_UNIX)
    for name in commands:
        (folder / name).write_text(CLIENT.format(python=sys.executable, address=address))
        (folder / name).chmod(0o700)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("ready", flush=True)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as client:
            if os.fork() == 0:
                try:
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    status = run(commands, client)
                    sys.stdout.flush()
                    sys.stderr.flush()
                    client.sendall(bytes([status or 0]))
                finally:
                    os._exit(0)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
