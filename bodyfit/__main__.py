from bodyfit.cli import main

main()
