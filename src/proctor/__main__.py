"""`python -m proctor`, which is how torchrun starts it."""

from proctor.cli.main import main

if __name__ == "__main__":
    main()
