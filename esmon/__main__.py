from esmon.cli import main

main()
