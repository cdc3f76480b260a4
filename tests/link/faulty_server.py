"""A server that misbehaves as told: each line on stdin names a fault, and is echoed once set."""

import random
import sys
import zlib

import zmq
from gnuradio.aiemusic import backends
from gnuradio.aiemusic.link.service import Service


def resealed(message):
    return message + zlib.crc32(message).to_bytes(4, "little")


def main():
    backend = backends.load("cpu")
    backend.name = "faulty"
    service, fault, held = Service(backend), "none", []
    socket = zmq.Context().socket(zmq.ROUTER)
    socket.bind(sys.argv[-1])
    print("listening", flush=True)
    while True:
        ready = dict(zmq.zmq_poll([(socket, zmq.POLLIN), (0, zmq.POLLIN)]))
        if 0 in ready:
            fault = sys.stdin.readline().strip() or sys.exit()
            print(fault, flush=True)
        if socket not in ready:
            continue
        client, *request = socket.recv_multipart()
        reply, batch = service.reply(request), int.from_bytes(request[0][16:20], "little")
        replies = [reply]
        match fault if batch else "none":
            case "garbage":
                replies = [random.Random(1).randbytes(len(reply))]
            case "empty":
                replies = [b""]
            case "bit flip":
                replies = [reply[:-9] + bytes([reply[-9] ^ 64]) + reply[-8:]]
            case "version":
                replies = [resealed(reply[:4] + b"\x07\x00" + reply[6:-4])]
            case "short":
                replies = [resealed(reply[:-12])]
            case "twice":
                replies = [reply, reply]
            case "late" | "swap" if fault == "late" or not held:
                held.append([client, reply])
                continue
        for frames in [[client, reply] for reply in replies] + held:
            socket.send_multipart(frames)
        held = []


main()
