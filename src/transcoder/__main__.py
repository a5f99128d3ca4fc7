from transcoder.cli.main import main

main()
