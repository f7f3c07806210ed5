from fairfront.cli import main

main()
