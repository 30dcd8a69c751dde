from logitcheck.cli import main

main(prog_name="logitcheck")
