"""`python -m radmil.cli`."""

from radmil.cli.main import main

if __name__ == "__main__":
    main()
