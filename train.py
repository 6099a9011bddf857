"""Run an experiment from a checkout. Once installed, `dupq-train` does the same anywhere."""

from lightning_dupq.experiment import main

if __name__ == "__main__":
    main()
