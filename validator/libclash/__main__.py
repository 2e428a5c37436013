from libclash.cli import main

main(prog_name="libclash")
