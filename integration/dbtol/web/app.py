"""Puts the routers, the guard and the scheduler together."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles

from dbtol import __version__
from dbtol.catalog.environment_view import Catalog
from dbtol.web import api, error_responses, webhooks
from dbtol.web.pages import alerts, fields, incidents, lineage, login, overview, performance, resources, runs, settings
from dbtol.web.scheduler import Scheduler
from dbtol.web.security import AccessMiddleware
from dbtol.web.templating import STATIC_FOLDER, STATIC_URL

ROUTERS = (
    api.router,
    login.router,
    overview.router,
    lineage.router,
    resources.router,
    fields.router,
    runs.router,
    performance.router,
    incidents.router,
    alerts.router,
    settings.router,
    webhooks.router,
)


def create_app(catalog: Catalog, token: str | None = None) -> FastAPI:
    """Without a token, it answers only requests that are addressed to loopback."""
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="dbt-ol catalog", version=__version__, openapi_url=None, lifespan=_lifespan)
    app.state.catalog = catalog
    app.state.token = token
    app.state.scheduler = Scheduler(catalog)
    for router in ROUTERS:
        app.include_router(router)
    # Windows' registry may call scripts plain text, which a browser will not run as a module.
    mimetypes.add_type("text/javascript", ".js")
    app.mount(STATIC_URL, StaticFiles(directory=STATIC_FOLDER))
    error_responses.handle_failures(app)
    if token:  # On loopback, compressing takes longer than sending.
        app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(AccessMiddleware, token=token, database=catalog.database)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with app.state.scheduler.running():
        yield
