from gliomark.cli.main import main

main()
