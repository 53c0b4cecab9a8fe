"""Writes the compound files in which Outlook and old versions of Excel save."""

import itertools
import struct

END, FREE, TABLE = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD


def compound(tree):
    """A `tree` has bytes for a stream, and a dictionary for a folder. It must take less than 60 kB."""
    entries, large, small = [], Space(512), Space(64)

    def add(name, content):
        entry = {"name": name, "kind": 2, "next": FREE, "child": FREE, "start": END, "size": 0}
        index = len(entries)
        entries.append(entry)
        if isinstance(content, dict):
            children = [add(it, content[it]) for it in sorted(content, key=lambda it: (len(it), it.upper()))]
            entry.update(kind=1, child=children[0], start=0)
            for child, following in itertools.pairwise(children):
                entries[child]["next"] = following
        elif content:
            entry.update(start=(small if len(content) < 4096 else large).add(content), size=len(content))
        return index

    add("Root Entry", tree)
    entries[0].update(kind=5, start=large.add(small.data), size=len(small.data))
    small_table = large.add(small.table())
    directory = large.add(b"".join(map(directory_entry, entries)))
    table = len(large.chain)
    large.chain.append(TABLE)
    sizes = struct.pack("<5H6x", 0x3E, 3, 0xFFFE, 9, 6)
    places = struct.pack("<10I", 0, 1, directory, 0, 4096, small_table, len(small.table()) // 512, END, 0, table)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(16) + sizes + places
    return header.ljust(512, b"\xff") + large.data + large.table()


class Space:
    def __init__(self, sector):
        self.sector, self.data, self.chain = sector, b"", []

    def add(self, content):
        start, count = len(self.chain), -(-len(content) // self.sector)
        self.data += content.ljust(count * self.sector, b"\0")
        self.chain += [*range(start + 1, start + count), END][:count]
        return start if count else END

    def table(self):
        return struct.pack(f"<{len(self.chain)}I", *self.chain) + b"\xff" * (-len(self.chain) % 128 * 4)


def directory_entry(entry):
    name = (entry["name"] + "\0").encode("utf-16-le")
    links = (len(name), entry["kind"], 1, FREE, entry["next"], entry["child"])
    return struct.pack("<64sHBB3I36xIQ", name, *links, entry["start"], entry["size"])


def properties(header, texts, numbers=None, **folders):
    """A folder of an Outlook message. A key of `texts` is a property's id and type, in hexadecimal."""
    streams = {f"__substg1.0_{key}": it.encode("utf-16-le") if isinstance(it, str) else it for key, it in texts.items()}
    fixed = b"".join(struct.pack("<IIQ", tag, 6, value) for tag, value in (numbers or {}).items())
    for kind, members in folders.items():
        streams |= {f"__{kind}_version1.0_#{number:08X}": it for number, it in enumerate(members)}
    return streams | {"__properties_version1.0": bytes(header) + fixed}
