from kgplugin.cli.main import main

main()
