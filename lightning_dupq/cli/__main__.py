from lightning_dupq.cli import main

main()
