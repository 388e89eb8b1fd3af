"""Starts local jobs cheaply, by forking them from a process that has the libraries loaded.

Importing torch takes longer than most jobs do. So the process that Snakemake starts for a job
hands its script, folder, environment and terminal to this server, and ends as the fork does.
The server runs no job itself, so none can leave state behind for the next.
"""

import gc
import importlib
import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from select import select

ADDRESS = "BAGBENCH_WARM"  # the server's socket and its Python, for the jobs of one run

# Users' modules are left out: one may draw random numbers as it is imported.
_SHARED = {
    *("bagbench", "snakemake", "torch", "torchvision", "timm", "numba", "numpy", "scipy"),
    *("pandas", "pyarrow", "sklearn", "skimage", "matplotlib", "seaborn", "shapely", "h5py", "PIL"),
    *("nibabel", "pydicom", "imagecodecs", "torchmil"),
}
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")}

_servers: list["subprocess.Popen[bytes]"] = []  # each ends when this process closes its input


def start() -> None:
    """Serve the jobs that this process starts, unless a server already does."""
    if sys.platform != "linux" or ADDRESS in os.environ:  # elsewhere, forking is unsafe
        return
    folder = tempfile.mkdtemp(prefix="bagbench-")  # which only this user can enter
    with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen(socket.SOMAXCONN)
        command = [sys.executable, "-P", "-m", __name__, folder, str(listener.fileno())]
        pipes = {"stdin": subprocess.PIPE, "pass_fds": [listener.fileno()]}
        _servers.append(subprocess.Popen(command, env=os.environ | _ONE_THREAD, **pipes))  # type: ignore[call-overload]
        os.environ[ADDRESS] = json.dumps([f"{folder}/socket", sys.executable])


def hand_over(threads: int, gpus: int) -> None:
    """Have the server run this script, and exit as that does. Return if it must run here."""
    address, python = json.loads(os.environ.pop(ADDRESS, "[null, null]"))
    # Libraries size their thread pools as they load, and CUDA does not survive a fork.
    has_driver = shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()
    if python != sys.executable or threads > 1 or (gpus and has_driver):
        return
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(address):
            return
        request = [sys.argv[0], str(Path.cwd()), dict(os.environ), sys.path]
        socket.send_fds(connection, [b"\n"], [0, 1, 2])
        connection.sendall(json.dumps(request).encode() + b"\n")
        sys.exit(0 if connection.recv(1) == b"0" else 1)


def _serve(listener: socket.socket, imported: Path) -> None:
    """Before each fork, load whatever earlier jobs have had to."""
    from bagbench.runtime.environment import environment

    environment()  # which is cached
    with imported.open("a+") as names:
        while sys.stdin not in select([listener, sys.stdin], [], [])[0]:
            connection, _ = listener.accept()
            for name in names.read().split():
                with suppress(Exception):  # some entries of `sys.modules` are no real modules
                    importlib.import_module(name)
            gc.freeze()
            with connection:
                if not os.fork():
                    listener.close()
                    _run(connection, imported)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass


def _run(connection: socket.socket, imported: Path) -> None:
    """Be the job. This never returns."""
    status, loaded = b"1", set(sys.modules)
    try:
        for number, given in enumerate(socket.recv_fds(connection, 1, 3)[1]):
            os.dup2(given, number)
        with connection.makefile() as request:
            script, folder, environment, sys.path = json.loads(request.readline())
        threading.Thread(target=_end_with, args=[connection], daemon=True).start()
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        tempfile.tempdir = None
        gc.enable()
        runpy.run_path(script, run_name="__main__")
        status = b"0"
        new = [name for name in list(sys.modules) if name not in loaded]
        with suppress(OSError), imported.open("a") as names:
            names.write("".join(f"{name}\n" for name in new if name.split(".")[0] in _SHARED))
    except Exception:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            connection.send(status)
        os._exit(0)


def _end_with(connection: socket.socket) -> None:
    """A job must not outlive the process that Snakemake knows it by."""
    connection.recv(1)
    os._exit(1)


if __name__ == "__main__":
    gc.disable()  # imports make millions of objects, and no garbage
    try:
        with suppress(KeyboardInterrupt):
            _serve(socket.socket(fileno=int(sys.argv[2])), Path(sys.argv[1], "imported"))
    finally:
        shutil.rmtree(sys.argv[1], ignore_errors=True)
        os._exit(0)  # unloading torch takes seconds
