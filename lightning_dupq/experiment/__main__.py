from lightning_dupq.experiment import main

if __name__ == "__main__":
    main()
