"""The stand-in, failing one request in five. Run as a process; it prints its port."""

import asyncio
import random
import socket
import struct

import standin

chance = random.Random(1)
SOON = "retry-after-ms: 1\r\n"
ERROR = b'{"error": {"message": "try again"}}'
FAULTS = {
    "429": standin.whole(ERROR, 429, extra=SOON),
    "500": standin.whole(ERROR, 500, extra=SOON),
    "html": standin.whole(b"<html>Bad gateway</html>", 502, "text/html"),
    "error under 200": standin.whole(ERROR),
    "garbage body": standin.whole(chance.randbytes(200)),
    "garbage": chance.randbytes(200) + b"\r\n\r\n",
}


async def reply(path, body, reader, writer):
    data = b"".join(standin.respond(path, body)[1])
    fault = chance.random() < 0.2 and chance.choice([*FAULTS, "reset", "stall", "cut"])
    if not fault or fault in FAULTS:
        return writer.write(FAULTS.get(fault, data))
    writer.write(data[: chance.randrange(len(data))])
    if fault == "stall":
        await reader.read()
    elif fault == "reset":
        linger = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.get_extra_info("socket").setsockopt(*linger)
    raise ConnectionAbortedError


if __name__ == "__main__":
    asyncio.run(standin.serve(reply))
