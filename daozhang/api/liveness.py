"""The route that says the process is alive."""

from daozhang.api.routing import new_router

router = new_router("health")


@router.get("/healthz")
async def health() -> dict[str, str]:
    """Touches neither the database nor Temporal, since a restart would mend neither."""
    return {"status": "ok"}
