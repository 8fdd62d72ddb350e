"""Checks an export with none of Countersign's code: verify.py FOLDER PUBLIC_KEY..."""

import base64
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

folder = Path(sys.argv[1])
keys = [Ed25519PublicKey.from_public_bytes(base64.b64decode(it)[-32:]) for it in sys.argv[2:]]


def require(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(problem)


def opened(jws: str) -> Any:
    signed, signature = jws.rsplit(".", 1)
    for key in keys:
        try:
            key.verify(base64.urlsafe_b64decode(signature + "=="), signed.encode())
        except InvalidSignature:
            continue
        return json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
    sys.exit("no given key has signed a statement; pass each key that has sealed this log")


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


*statements, end = map(opened, (folder / "checkpoints.jws").read_text().split())
paths = sorted(folder.glob("*.ndjson"))
lines = (line for path in paths for line in path.read_bytes().splitlines())
size, head = 0, sha256(f"countersign-audit-1 {end['tenant']}".encode())

if statements and statements[0]["type"] == "pruned":
    pruned = statements.pop(0)
    last = opened(pruned["checkpoint"])
    require(last["tenant"] == end["tenant"], "the start is another tenant's")
    require(last["newest"] < pruned["before"], "newer events were pruned")
    size, head = last["size"], bytes.fromhex(last["head"])

for checkpoint in statements:
    for _ in range(checkpoint["size"] - size):
        head = sha256(head + sha256(next(lines, b"")))
    size = checkpoint["size"]
    require(head.hex() == checkpoint["head"], f"the events up to {size} are not those sealed")

require((end["type"], end["head"]) == ("end", head.hex()), "the export is cut short")
require(next(lines, None) is None, "events were added")
require(size > 0, f"there is nothing to verify: {end['tenant']} has no sealed event")
print(f"{end['tenant']}: {size} events, head {head.hex()}")
