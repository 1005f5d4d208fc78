"""Print the script that sets up shell completion."""

from argparse import ArgumentParser

from argcomplete.shell_integration import shellcode

from scrubjay.cli.command import command


def configure(parser: ArgumentParser) -> None:
    command(parser, completion)
    parser.epilog = 'For bash or zsh, add this to its start-up file: eval "$(scrubjay completion bash)"'
    parser.add_argument("shell", choices=["bash", "zsh", "fish", "powershell"])


def completion(shell: str) -> None:
    print(shellcode(["scrubjay"], shell=shell))
