"""Every page of the console."""

from fastapi import APIRouter

from daozhang.console import bills, entrance, queues, records

router = APIRouter()
for part in (entrance, queues, records, bills):
    router.include_router(part.router)
