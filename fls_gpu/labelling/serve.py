"""Serves the labelling app on this machine only."""

import os
import socket
import sys
import threading
import webbrowser
from contextlib import suppress

from fls_gpu.errors import SettingsError
from fls_gpu.store.archive import Archive, Location
from fls_gpu.store.runs import open_run

HOST, PORT = "127.0.0.1", 8765


def label(archive: Location | Archive, port: int | None = None, *, run: str | None = None) -> None:
    """Print the app's address and serve it until interrupted. Port 0 is any free one."""
    import uvicorn

    from fls_gpu.classifiers.blas import one_blas_thread
    from fls_gpu.labelling.app import create_app
    from fls_gpu.labelling.session import Session

    opened = open_run(archive, run)
    with _listen(port) as listener, one_blas_thread(), suppress(KeyboardInterrupt):
        app = create_app(Session(opened))
        url = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(f"Labelling {opened.archive.name} at {url} (Ctrl+C stops)", flush=True)
        if _has_desktop():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        # An ordinary thread has no event loop, even in a notebook.
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        with suppress(KeyboardInterrupt):
            while thread.is_alive():
                threading.Event().wait(0.2)
        server.should_exit = True
        thread.join()


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(0)
        raise SettingsError(f"Cannot listen on port {port}: {error}. Choose another.") from None


def _has_desktop() -> bool:
    display = sys.platform in ("win32", "darwin") or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
    return bool(display) and sys.stdout.isatty() and "SSH_CONNECTION" not in os.environ
