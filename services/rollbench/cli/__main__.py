"""`python -m rollbench.cli`."""

from rollbench.cli.main import main

if __name__ == "__main__":
    main()
