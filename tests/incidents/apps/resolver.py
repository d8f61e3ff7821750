"""Usage: resolver.py ADDRESS. A name server that answers every question with 127.0.0.1."""

import socket
import struct
import sys

HEADER_BYTES = 12
# The flags of a plain reply, then one question and one answer.
HEADER_AFTER_ID = struct.pack("!5H", 0x8180, 1, 1, 0, 0)
# A pointer to the question's name, type A, class IN, no time to live, and four bytes.
ANSWER = struct.pack("!3HIH", 0xC000 | HEADER_BYTES, 1, 1, 0, 4) + socket.inet_aton("127.0.0.1")

server = socket.socket(type=socket.SOCK_DGRAM)
server.bind((sys.argv[1], 53))
print('{"event":"ready"}', flush=True)
while True:
    query, client = server.recvfrom(512)
    server.sendto(query[:2] + HEADER_AFTER_ID + query[HEADER_BYTES:] + ANSWER, client)
