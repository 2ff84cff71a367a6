from kgreason.cli import main

main()
