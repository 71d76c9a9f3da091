from mission.cli.main import main

main()
