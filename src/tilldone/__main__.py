"""The entry point."""

import gc
import sys


def main() -> None:
    if sys.platform == "win32":
        print("tilldone needs Linux or macOS. On Windows, run it inside WSL 2.", file=sys.stderr)
        sys.exit(3)
    # Imports make many objects and no garbage. Looking for it, then and at exit, is a tenth of
    # a short command's time.
    gc.set_threshold(20_000)
    from tilldone.cli.main import run_command

    try:
        run_command()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
