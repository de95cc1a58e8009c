from tfspeedup.cli import main

main()
