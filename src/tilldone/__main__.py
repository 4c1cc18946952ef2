from tilldone.cli.main import main

main()
