from bayesactor.cli import main

main()
