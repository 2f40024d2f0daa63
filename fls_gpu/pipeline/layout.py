"""Gives arriving frames their numbers, groups and rows, from their headers alone."""

from collections import deque
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from fls_gpu.errors import ArchiveError
from fls_gpu.frame import Link
from fls_gpu.geometry import PixelMap
from fls_gpu.store.groups import Group, Setting

LOOK_AHEAD = 64  # frames seen before a group is founded, to learn whether its bin count wobbles
PATIENCE = 1024  # frames that a shard may stay open while others fill
MAX_OPEN_BYTES = 512 << 20
MAX_GROUPS = 2000


@dataclass(frozen=True)
class Origin:
    """The file that frames come from."""

    path: str
    source: str
    fingerprint: int
    options: str


@dataclass
class Header:
    """All about a frame but its samples, which are `item` in the result that `handle` holds."""

    origin: Origin
    setting: Setting
    position: int
    time: int | None
    pixel_map: PixelMap | None
    link: Link | None
    digest: int
    item: int
    handle: Any = None
    frame: int = -1


@dataclass
class Shard:
    group: Group
    number: int
    headers: list[Header] = field(default_factory=list)


@dataclass
class Layout:
    """The result depends only on the order of the frames, not on how many arrive at once.

    A shard is never rewritten, so the frames so far can be committed only while none is open.
    """

    groups: list[Group]
    frames: int
    waiting: deque[Header] = field(default_factory=deque)
    open: dict[int, Shard] = field(default_factory=dict)
    recent: tuple[Setting, Link | None, int] | None = None

    def place(self, last: bool) -> tuple[list[Shard], int | None]:
        """The shards that are now complete, and the frame count at which none was last open."""
        closed: list[Shard] = []
        settled = None
        while self.waiting and (number := self._group(last)) is not None:
            header, group = self.waiting.popleft(), self.groups[number]
            if number not in self.open:
                self.open[number] = Shard(group, -(-group.rows // group.shard_frames))
            shard = self.open[number]
            header.frame = self.frames
            shard.headers.append(header)
            self.frames += 1
            rows = shard.number * group.shard_frames + len(shard.headers)
            self.groups[number] = replace(group, frames=group.frames + 1, rows=rows)
            if full := len(shard.headers) == group.shard_frames:
                closed.append(self.open.pop(number))
            if self._overdue(full):
                closed += self._close()
            if not self.open:
                settled = self.frames
        if last:
            return closed + self._close(), self.frames
        return closed, settled

    def _close(self) -> list[Shard]:
        shards, self.open = list(self.open.values()), {}
        return shards

    def _overdue(self, filled: bool) -> bool:
        held = sum(len(shard.headers) * shard.group.frame_bytes for shard in self.open.values())
        oldest = min((shard.headers[0].frame for shard in self.open.values()), default=self.frames)
        return held > MAX_OPEN_BYTES or (filled and self.frames - oldest > PATIENCE)

    def _group(self, last: bool) -> int | None:
        """The next frame's group, or None if more frames must be seen first."""
        setting, link = self.waiting[0].setting, self.waiting[0].link
        if self.recent and self.recent[:2] == (setting, link):
            return self.recent[2]
        group = next((g for g in reversed(self.groups) if g.accepts(setting, link)), None)
        if group is None:
            if len(self.waiting) < LOOK_AHEAD and not last:
                return None
            if len(self.groups) == MAX_GROUPS:
                raise ArchiveError(
                    f"The frames have over {MAX_GROUPS:,} different sizes or sonar settings. "
                    "Check that they are sonar frames, or give --bins and --beams."
                )
            ahead = [h.setting for h in islice(self.waiting, LOOK_AHEAD) if h.link == link]
            group = Group.found(len(self.groups), ahead, link, self.groups)
            self.groups.append(group)
        self.recent = setting, link, group.number
        return group.number
