from placelog.cli.main import main

main()
