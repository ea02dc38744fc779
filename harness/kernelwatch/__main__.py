from kernelwatch.cli.main import main

main()
