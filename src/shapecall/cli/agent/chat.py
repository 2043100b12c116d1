"""The conversation in a terminal. An error or a Ctrl-C ends one task, never the conversation."""

import re
import sys
from collections.abc import Callable

from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output

from shapecall import LimitError, ShapecallError
from shapecall.agent import Agent, Conversation
from shapecall.cli.agent.view import View

_HELP = """\
/continue   go on after a stop
/compact    replace the history with a summary
/new        start a new conversation
/tokens     show the tokens used
/help       show this
/exit       leave (or Ctrl-D); --continue resumes the conversation

Enter sends. Alt-Enter, or \\ and then Enter, starts a new line.
Up and Down recall earlier input. Ctrl-C stops the reply or the command."""
_COMMANDS = re.findall(r"(?m)^/\w+", _HELP)


class Chat:
    def __init__(
        self, new_agent: Callable[[Conversation], Agent], conversation: Conversation, view: View
    ) -> None:
        self._new_agent = new_agent
        self._agent = new_agent(conversation)
        self._view = view
        self._prompt: PromptSession[str] = PromptSession(
            [("bold ansicyan", "> ")],
            prompt_continuation="  ",
            history=InMemoryHistory(conversation.tasks()),
            key_bindings=_keys(),
            output=create_output(sys.stderr),
        )

    def run(self) -> None:
        self._recap()
        while True:
            try:
                self._view.line("")
                if not self._take_input():
                    break
            except KeyboardInterrupt:
                self._view.line("Interrupted. /continue goes on; Ctrl-D leaves.", "yellow")
            except LimitError as error:
                self._view.line(f"{error} /continue goes on.", "yellow")
            except ShapecallError as error:
                self._view.line(str(error), "red")
        self._agent.conversation.close()

    def _take_input(self) -> bool:
        """False when the user leaves."""
        try:
            text = self._prompt.prompt()
        except EOFError:
            return False
        except KeyboardInterrupt:
            return True
        match command := text.strip():
            case "":
                pass
            case "/exit" | "/quit":
                return False
            case "/help":
                self._view.line(_HELP)
            case "/tokens":
                self._view.tokens(self._agent.usage)
            case "/new":
                earlier = self._agent.conversation
                self._agent = self._new_agent(Conversation(earlier.folder))
                earlier.close()
                self._view.line("A new conversation.", "dim")
            case "/compact":
                self._view.wait("summarizing")
                self._agent.compact()
                self._view.line("The history is now a summary.", "dim")
            case "/continue" if not self._agent.conversation.messages():
                self._view.line("There is nothing to go on with yet.", "yellow")
            case "/continue":
                self._work(None)
            case _ if re.fullmatch(r"/\w+", command):
                self._view.line(f"There is no command {command}. See /help.", "yellow")
            case _ if (name := command.split()[0]) in _COMMANDS:
                self._view.line(f"{name} takes nothing after it.", "yellow")
            case _:
                self._work(text)
        return True

    def _work(self, task: str | None) -> None:
        self._view.follow(self._agent.stream(task))
        self._view.tokens(self._agent.usage)

    def _recap(self) -> None:
        conversation = self._agent.conversation
        if not (messages := conversation.messages()):
            return
        self._view.line(
            f"\nResumed. The last task: {''.join(conversation.tasks()[-1:])[:500]}", "dim"
        )
        last = messages[-1]
        is_accepted_call = last.role == "tool" and last.is_note and not last.is_error
        if last.role == "assistant" and last.text.strip() and not last.calls:
            self._view.say(last.text)
            self._view.settle()
        elif not is_accepted_call:
            self._view.line("It is not finished. /continue goes on with it.", "yellow")


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @keys.add("enter")
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    return keys
