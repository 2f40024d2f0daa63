"""The HTTP interface of a labelling session."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from fls_gpu.errors import FlsError, SettingsError
from fls_gpu.labelling.background import Background
from fls_gpu.labelling.guard import guard
from fls_gpu.labelling.pages import Query
from fls_gpu.labelling.session import Session
from fls_gpu.labelling.tiles import facts
from fls_gpu.render import class_colour
from fls_gpu.store.audit import audit
from fls_gpu.store.label import class_name

STATIC = Path(__file__).with_name("static")
MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}

Id = Annotated[int, Field(ge=0, lt=1 << 62)]
Ids = Annotated[list[Id], Field(max_length=20_000)]
Json = dict[str, Any]


class Message(BaseModel):
    """`run` is the key of the run that the page shows: segment ids mean nothing without it."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    run: str | None = None


class PageRequest(Message):
    query: Query = Query()
    turn: Annotated[int, Field(ge=0, lt=1 << 32)] = 0
    skip: Ids = []


class Change(Message):
    """Without a `name`, the labels are removed."""

    name: str | None = None
    ids: Ids = []
    odd: Ids = []
    label_ids: Ids = []  # of boxes on `frame`
    frame: Id = 0
    track: bool = True


class Naming(Message):
    name: str
    old: str | None = None
    merge: bool = False


class Undo(Message):
    actions: Ids


class Mass(Message):
    min_confidence: float


class FrameRequest(Message):
    frame: Id = 0
    beam: Id = 0
    enhanced: bool = False
    settings: dict[str, str] | None = None


class Box(Message):
    frame: Id
    box: tuple[float, float, float, float]
    name: str


class Saving(Message):
    name: str
    settings: dict[str, str]


def create_app(session: Session) -> FastAPI:
    """The app, whose background work runs from its start-up to its shutdown."""
    run, catalogue, store, work = session.run, session.catalogue, session.store, Background(session)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        work.start()
        yield
        work.stop()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.middleware("http")(guard)

    @app.exception_handler(FlsError)
    @app.exception_handler(OSError)
    def refuse(_: Request, error: Exception) -> Response:
        return JSONResponse({"error": str(error).encode(errors="replace").decode()}, 400)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        faults = (f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors()[:5])
        return refuse(request, SettingsError(" ".join(faults)))

    def check(message: Message) -> None:
        if message.run not in (None, run.record["key"]):
            raise SettingsError("The server now shows another run. Reload the page.")

    @app.get("/")
    @app.get("/{name}")
    def static(name: str = "index.html") -> Response:
        file = next((file for file in STATIC.iterdir() if file.name == name), None)
        if file is None:
            return JSONResponse({"error": "There is no such page."}, 404)
        return Response(file.read_bytes(), media_type=MEDIA[file.suffix])

    @app.get("/api/state")
    def state() -> Json:
        session.catch_up(0)
        counts, error, work.error = session.counts(), work.error, None
        return {
            "archive": run.archive.name.encode(errors="replace").decode(),
            "run": run.name,
            "key": run.record["key"],
            "frames": run.frames,
            "unit": "/".join(sorted({group.geometry.unit for group in run.archive.groups})),
            "tracks": bool(run.record.get("tracks")),
            "segments": catalogue.count,
            "classes": [
                {"name": name, "colour": class_colour(name, counts), **own}
                for name, own in counts.items()
            ],
            "parts": len(run.parts),
            "unloaded": len({*catalogue.waiting, *catalogue.stale}),
            "undescribed": len(catalogue.undescribed),
            "model": session.chooser.learner is not None,
            "learning": work.learning,
            "mass": work.mass,
            "error": error,
        }

    @app.post("/api/page")
    def page(asked: PageRequest) -> Json:
        check(asked)
        with work.urgent():
            found, images = work.page(asked.query, asked.turn, catalogue.rows(asked.skip))
            tiles = facts(session.chooser, found.rows)
        tiles = [tile | {"image": image} for tile, image in zip(tiles, images, strict=True)]
        own = {name: getattr(found, name) for name in ("mode", "proposal", "incomplete")}
        return own | {"tiles": tiles}

    @app.post("/api/label")
    def label(change: Change) -> Json:
        check(change)
        with work.urgent():
            rows, odd = catalogue.rows(change.ids), catalogue.rows(change.odd).tolist()
            if change.name is None:
                return {"actions": session.unlabel(rows) + session.remove(change.label_ids)}
            if change.label_ids:
                return {"actions": session.relabel(change.label_ids, change.frame, change.name)}
            return {"actions": session.label(rows, change.name, odd, change.track)}

    @app.post("/api/undo")
    def undo(asked: Undo) -> Json:
        check(asked)
        session.undo(asked.actions)
        return {}

    @app.post("/api/class")
    def name_class(asked: Naming) -> Json:
        name, known = class_name(asked.name), {own.casefold(): own for own in session.classes()}
        if asked.old is not None:
            return {"actions": session.rename_class(asked.old, name, asked.merge)}
        actions = [] if name.casefold() in known else session.create_class(name)
        return {"actions": actions, "name": known.get(name.casefold(), name)}

    @app.get("/api/history")
    def history() -> Response:
        return Response(store.history().to_json(orient="records", date_format="iso"))

    @app.get("/api/mass")
    def preview() -> Json:
        """For each percent of confidence, about how many segments reach it."""
        reach, confidence = session.preview()
        shares = [np.mean(confidence >= p / 100) if reach else 0 for p in range(101)]
        return {"counts": [round(reach * share) for share in shares]}

    @app.post("/api/mass")
    def mass(asked: Mass) -> Json:
        check(asked)
        return {"actions": [work.mass_label(asked.min_confidence)]}

    @app.get("/api/audit")
    def audit_state() -> Json | None:
        if (found := audit(store)) is None:
            return None
        return vars(found) | {"pending": len(found.pending), "interval": found.interval}

    @app.post("/api/frames")
    def frames_between(times: Annotated[tuple[str | None, str | None], Body(embed=True)]) -> Json:
        """The first and last frame within two times in UTC."""
        index = pd.concat(run.archive.index_parts(["frame", "time"]))
        try:
            start, end = (pd.to_datetime(time, utc=True) if time else None for time in times)
        except ValueError:
            raise SettingsError("Write a time as 2024-03-15 14:30:05, in UTC.") from None
        when = index["time"].dt.tz_localize("UTC")
        within = index["frame"][when.between(start or when.min(), end or when.max())]
        if within.empty:
            raise SettingsError("No frame has a time in that span. Filter by frame instead.")
        return {"frames": [int(within.min()), int(within.max())]}

    @app.post("/api/frame")
    def frame(asked: FrameRequest) -> Json:
        from fls_gpu.labelling.frames import frame_view, settings_text

        check(asked)
        with work.urgent():
            view = frame_view(session, asked.frame, asked.enhanced, asked.settings)
        return view | {"settings": settings_text(run)}

    @app.post("/api/profile")
    def profile(asked: FrameRequest) -> Json:
        from fls_gpu.labelling.frames import with_settings
        from fls_gpu.labelling.profile import beam_profile

        check(asked)
        return beam_profile(with_settings(run, asked.settings), asked.frame, asked.beam)

    @app.post("/api/box")
    def box(asked: Box) -> Json:
        from fls_gpu.labelling.frames import cells_in_box

        check(asked)
        cells = cells_in_box(run, asked.frame, asked.box)
        return {"actions": session.add_box(asked.frame, cells, asked.name)}

    @app.post("/api/config")
    def save_config(asked: Saving) -> Json:
        from fls_gpu.labelling.frames import with_settings

        check(asked)
        name, files = asked.name.strip().removesuffix(".toml"), run.archive.files
        if not re.fullmatch(r"\w[\w .+-]{0,59}", name):
            raise SettingsError("Name the config with up to 60 letters, digits, '-', '_' and '.'.")
        path, text = f"configs/{name}.toml", with_settings(run, asked.settings).config.to_toml()
        if files.exists(path) and files.read(path) != text.encode():
            raise SettingsError(f"The archive has another {path}. Choose another name.")
        files.write(path, text.encode())
        return {"path": files.path(path)}

    return app
