"""The entry point of `tilldone` and of `python -m tilldone`."""

import gc
import sys


def main() -> None:
    """Run the command line, and exit with its status."""
    if sys.platform == "win32":
        print("tilldone needs Linux or macOS. On Windows, run it inside WSL 2.", file=sys.stderr)
        sys.exit(3)
    # Imports make many objects and no garbage, yet collections during the imports and at exit
    # take a tenth of a short command's time. So collect less often, and freeze before exiting.
    gc.set_threshold(20_000)
    from tilldone.cli.main import run_command

    try:
        run_command()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
