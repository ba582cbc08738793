"""Prepares a database and a Temporal namespace for this release. Safe to repeat."""

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import (
    AddSearchAttributesRequest,
    ListSearchAttributesRequest,
)
from temporalio.client import Client

from daozhang.config.settings import LedgerSettings
from daozhang.ledger import migrate
from daozhang.service.daozhang import open_ledger
from daozhang.workflows.search import KEYS


async def migrate_ledger(settings: LedgerSettings) -> None:
    ledger = open_ledger(settings)
    try:
        await ledger.transact(migrate.upgrade)
    finally:
        ledger.close()


async def missing_search_attributes(client: Client) -> dict[str, IndexedValueType.ValueType]:
    request = ListSearchAttributesRequest(namespace=client.namespace)
    known = (await client.operator_service.list_search_attributes(request)).custom_attributes
    return {
        key.name: IndexedValueType.ValueType(key.indexed_value_type)
        for key in KEYS
        if key.name not in known
    }


async def register_search_attributes(client: Client) -> None:
    if missing := await missing_search_attributes(client):
        request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=missing)
        await client.operator_service.add_search_attributes(request)
