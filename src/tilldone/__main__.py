"""The entry point."""

import gc


def main() -> None:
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
