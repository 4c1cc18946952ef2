"""`tilldone ui` and `tilldone report`."""

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import store_here


@click.command()
@options.which_run
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free port.")
@click.option("--no-open", is_flag=True, help="Only print the address.")
def ui(name: str | None, port: int, no_open: bool) -> None:
    """Follow, steer and review runs in a browser."""
    from tilldone.browser.server import Server
    from tilldone.journal import follow

    store = store_here()
    run = follow.find(store, name).id if name else None
    server = Server(store, port)

    def ready() -> None:
        Console().say(server.url(run))
        click.echo("Press Ctrl-C to close the server. Runs go on without it.", err=True)
        if not no_open:
            _open_browser(server.url(run))

    server.serve(ready)


@click.command()
@options.which_run
@click.option("--output", "-o", metavar="FILE", required=True, help="The HTML file to write.")
def report(name: str | None, output: str) -> None:
    """Write a run's page as one HTML file, to share."""
    from pathlib import Path

    from tilldone.browser import pages
    from tilldone.errors import BadInput
    from tilldone.journal import follow
    from tilldone.system.files import write_atomic

    store = store_here()
    path = Path(output).expanduser()
    run = follow.find(store, name)
    if path.exists() and not path.is_file():
        raise BadInput(f"{output} is not a file. Give --output a name such as report.html.")
    html = pages.report(store, run)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, html.encode())
    Console().say(f"Wrote the report of {run.id} to {output}.")


def _open_browser(url: str) -> None:
    """Open the address, if there is a desktop. A text browser would take over the terminal."""
    import os
    import sys
    import threading
    import webbrowser

    desktop = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    if desktop or sys.platform == "darwin":
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
