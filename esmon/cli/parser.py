"""argparse, with one-line errors, examples in the help, and options anywhere before `--`."""

from argparse import SUPPRESS, Action, ArgumentParser, HelpFormatter, Namespace
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

from esmon.cli.spelling import TRUTHS, did_you_mean, spelt
from esmon.errors import EsmonError


class Parser(ArgumentParser):
    def __init__(self, prog: str, description: str = "", examples: Sequence[str] = (), **more: Any) -> None:
        # Without a width, every `add_argument` asks for the terminal's, and the first imports shutil.
        formatter = partial(HelpFormatter, width=79, max_help_position=28)
        super().__init__(prog, description=description, formatter_class=formatter, add_help=False, **more)
        self._examples = examples
        self.add_argument("-h", "--help", action="help", help="Show this help.")
        self.add_argument("--version", action=_Version, nargs=0, default=SUPPRESS, help="Show the version.")

    def parse(self, words: Iterable[str]) -> Namespace:
        """Hands argparse `--flag=value ... -- OPERAND...`, the one form that every Python reads alike.

        Left alone, it refuses paths on both sides of an option, and may drop a `--` from a job's command.
        """
        given, seen, options = Namespace(), set(), []
        operands: list[str] = []
        words = iter(words)
        for word in words:
            if word == "--":
                operands.extend(words)
            elif not word.startswith("-") or word[1:2] in "0123456789":
                operands.append(word)
            else:
                typed, has_value, value = word.partition("=")
                action = self._action(flag := spelt(typed))
                if action in seen and not isinstance(action.default, list):
                    self.error(f"{flag} is given twice")
                seen.add(action)
                if action.nargs != 0:
                    value = value if has_value else next(words, "--")
                    if value == "--" or (value.startswith("--") and not has_value):
                        self.error(f"{flag} needs a value")
                    options.append(f"{flag}={value}")
                elif not has_value:
                    options.append(flag)
                elif value.lower() in TRUTHS:
                    setattr(given, action.dest, TRUTHS[value.lower()])
                else:
                    self.error(f"{flag} must be true or false, not {value!r}")
        return self.parse_args([*options, "--", *operands] if operands else options, given)

    def error(self, message: str) -> NoReturn:
        raise EsmonError(message.removeprefix("argument "))

    def format_help(self) -> str:
        return super().format_help() + "\nexamples:\n" + "".join(f"  {line}\n" for line in self._examples)

    def _action(self, flag: str) -> Action:
        if flag not in self._option_string_actions:
            self.error(f"no option {flag}{did_you_mean(flag, self._option_string_actions)}")
        return self._option_string_actions[flag]


class _Version(Action):
    """argparse's own wants the version beforehand, and looking it up is slow."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(version("esmon"))
        parser.exit()
