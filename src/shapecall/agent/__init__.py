"""The coding agent and its tools. It uses only the names that `shapecall` exports."""

from shapecall.agent.conversation import Conversation
from shapecall.agent.files import Change, Files
from shapecall.agent.instructions import instructions_for
from shapecall.agent.keys import hide_keys
from shapecall.agent.mcp import McpServers
from shapecall.agent.runner import Agent, Summarizing
from shapecall.agent.sandbox import Sandbox
from shapecall.agent.shell import Shell

__all__ = [
    "Agent",
    "Change",
    "Conversation",
    "Files",
    "McpServers",
    "Sandbox",
    "Shell",
    "Summarizing",
    "hide_keys",
    "instructions_for",
]
