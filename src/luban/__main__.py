from luban.cli import main

main()
