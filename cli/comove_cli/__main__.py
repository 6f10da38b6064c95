from comove_cli.main import main

main()
