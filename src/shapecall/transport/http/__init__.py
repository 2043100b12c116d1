"""HTTP/1.1, written once over blocking and asyncio sockets. llhttp does the parsing.

Nothing here follows a redirect, keeps a cookie or sends a request twice.
"""
