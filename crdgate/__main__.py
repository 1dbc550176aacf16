from crdgate.cli import main

main()
