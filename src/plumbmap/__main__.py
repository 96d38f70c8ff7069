from plumbmap.cli import main

main()
